import json
import logging
from typing import Annotated, Any, Literal
from urllib.parse import quote_plus

import pytest
from pydantic import BaseModel, Field, SecretStr

from tests.support import echo_tool, logged, service_of
from toolwire import Access, Service, Tool, ToolError

VALUE = "s3cr3t/Välue 9"
TRACE = "s3cr3t"

SECRET_NAMES = [
    "password",
    "Password",
    "PASSWD",
    "newPassword",
    "password2",
    "confirm-password",
    "password_confirmation",
    "PGPASSWORD",
    "pwd",
    "db_pass",
    "passphrase",
    "api_key",
    "apiKey",
    "APIKey",
    "X-Api-Key",
    "apikey",
    "OPENAI_API_KEY",
    "api_keys",
    "token",
    "accessToken",
    "refresh_token",
    "github_token",
    "botToken",
    "client_secret",
    "appsecret",
    "secretKey",
    "aws_secret_access_key",
    "private_key",
    "privateKeyPem",
    "Authorization",
    "Cookie",
    "credentials",
    "cvv",
    "pin",
    "otp",
    "sms_code",
    "card_number",
    "cardNo",
    "bankCard",
    "id_card",
    "idCardNo",
    "ssn",
    "密码",
    "支付密码",
    "新密碼",
    "身份证号",
    "身份证号码",
    "银行卡号",
    "验证码",
    "访问令牌",
    "API密钥",
    "用户password",
    "ｐａｓｓｗｏｒｄ",
]
PLAIN_NAMES = [
    "max_tokens",
    "maxTokens",
    "max_token",
    "page_token",
    "nextPageToken",
    "next_token",
    "continuation_token",
    "tokens",
    "token_count",
    "token_type",
    "tokenizer",
    "eos_token",
    "key",
    "keys",
    "sort_key",
    "primary_key",
    "public_key",
    "idempotency_key",
    "keyword",
    "monkey",
    "secretary",
    "secret_name",
    "api_key_id",
    "password_length",
    "author",
    "passenger",
    "shipping",
    "card_type",
    "code",
    "id",
    "session_id",
    "密码长度",
    "身份证类型",
    "分页令牌",
    "最大令牌数",
    "关键字",
]


async def recorded(service, tool, *attempts, **session):
    """The results, and all that the service kept of the calls."""
    async with Access(service) as access:
        results = [await access.session("s", **session).call(tool, arguments) for arguments in attempts]
    told = [(result.error, result.corrections) for result in results]
    return results, f"{told} {logged(service)}"


@pytest.mark.parametrize("name", SECRET_NAMES + PLAIN_NAMES)
async def test_a_name_is_secret_by_its_whole_words(name):
    schema = {"type": "object", "properties": {name: {"type": "string", "maxLength": 3}}}
    [result], kept = await recorded(service_of(echo_tool(schema=schema)), "echo", {name: VALUE})
    assert result.error.error_field == name
    assert (TRACE in kept) == (name in PLAIN_NAMES)


class Account(BaseModel):
    user: str
    password: Annotated[str, Field(max_length=20)]


async def test_a_named_secret_is_hidden_however_it_is_sent(tmp_path, caplog):
    service = Service(store=str(tmp_path / "store.db"))

    @service.tool
    def enrol(accounts: list[Account], how: Literal["refuse", "crash", "parse"] = "refuse"):
        password = accounts[0].password
        if how == "parse":
            Account.model_validate({"password": password + "x" * 80})
        said = f"{password} {password!r} {json.dumps(password)} ?p={quote_plus(password)}"
        raise ToolError(said) if how == "refuse" else RuntimeError(said)

    account = {"user": "li", "password": VALUE}
    whole = json.dumps({"accounts": [account]})
    attempts = [
        *({"accounts": [account], "how": how} for how in ("refuse", "crash", "parse")),
        {"accounts": account},
        {"accounts": json.dumps([account])},
        {"accounts": VALUE},
        {"accounts": [{"user": "li", "PassWord": VALUE}]},
        {"accounts": [{"user": "li", "pasword": VALUE}]},
        {"accounts": [{"user": "li", "password": VALUE * 2}]},
        {"accounts": [{"user": "li", "password": [VALUE]}]},
        {"acounts": [account]},
        {"arguments": whole},
        *(whole, whole[:-3], f"```json\n{whole}\n```", json.dumps(whole), whole[:-1] + ', "accounts": []}'),
    ]
    _, kept = await recorded(service, "enrol", *attempts)
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert "RuntimeError" in caplog.text and "input_value" in caplog.text
    assert TRACE not in kept + caplog.text and TRACE.encode() not in stored


async def test_what_is_no_secret_stays_readable_beside_one():
    service = Service()

    @service.tool
    def enrol(role: Literal["admin", "guest"], password: str, extra: dict, show_password: bool = False): ...

    arguments = {"role": "admn", "password": VALUE, "extra": {"team": "red"}, "show_password": True}
    [result, _], _ = await recorded(service, "enrol", arguments, json.dumps(arguments))
    assert "Did you mean 'admin'" in result.message
    as_object, as_text = (call["arguments"] for call in logged(service))
    assert as_object == json.loads(as_text) == arguments | {"password": "***"}


@pytest.mark.parametrize("hint", [dict, Any, dict[str, int], dict[str, Any] | None, list[dict], list])
async def test_a_free_form_parameter_is_searched_for_secret_names(hint, caplog):
    service = Service()

    def send(options):
        raise RuntimeError(options)

    send.__annotations__ = {"options": hint}
    service.tool(send)
    options = {"team": "red", "steps": [{"X-Api-Key": VALUE}], "密码": VALUE}
    sent = [options, [options], json.dumps(options), repr(options), json.dumps({"密码": VALUE})[:-1]]
    attempts = [{"options": value} for value in sent]
    _, kept = await recorded(service, "send", *attempts, *map(json.dumps, attempts), {"optoins": options})
    assert TRACE not in kept + caplog.text
    assert logged(service)[0]["arguments"]["options"]["team"] == "red"


async def test_a_secret_from_context_is_hidden(caplog):
    async def refuse(arguments, ctx):
        raise ToolError(f"{arguments['access_token'].split()[1]} has expired")

    schema = {"type": "object", "properties": {"access_token": {"type": "string", "x-from-context": True}}}
    service = service_of(Tool(name="refuse", input_schema=schema, handler=refuse))
    caplog.set_level(logging.DEBUG)
    [result], kept = await recorded(service, "refuse", {}, context={"access_token": f"Bearer {TRACE}"})
    assert result.message == "*** has expired"
    assert TRACE not in kept + caplog.text


class Place(BaseModel):
    city: str
    point: tuple[float, float] | None = None


def test_a_tool_that_can_hold_no_secret_is_not_searched():
    service = Service()

    @service.tool
    def find(places: list[Place], max_tokens: int, has_password: bool | None): ...

    assert service.catalog.find("find").stable.checker.secrets is None


class Backend(BaseModel):
    host: str = "example.org"
    token: str = VALUE


async def test_the_default_of_a_secret_is_applied_and_not_published(connect):
    service = Service()

    @service.tool
    def fetch(
        backend: Backend = Backend(),  # noqa: B008
        api_key: str = VALUE,
        password: str = Field(VALUE),
        marked: SecretStr | None = VALUE,
        headers: dict = {"Authorization": VALUE},  # noqa: B006
        page_token: str = "first",
    ) -> bool:
        return {backend.token, api_key, password, marked, *headers.values()} == {VALUE}

    access = await connect(service)
    [tool] = await access.list_tools()
    assert TRACE not in str(tool.input_schema)
    assert "example.org" in str(tool.input_schema) and "first" in str(tool.input_schema)
    assert (await access.call("fetch")).unwrap() == {"result": True}


async def test_a_secret_is_neither_published_as_a_default_nor_logged_under_a_key_that_is_refused():
    text = {"type": "string"}
    closed = {"type": "object", "properties": {"city": text}, "additionalProperties": False}
    imported = {"type": "object", "properties": {"api_key": text | {"default": VALUE}}}
    service = service_of(echo_tool("closed", closed), echo_tool("imported", imported, fill_defaults=False))
    async with Access(service) as access:
        assert not (await access.call("closed", {"city": "北京", "password": VALUE})).success
        assert TRACE not in str([await access.list_tools(), logged(service)])
