"""Who counts as local, and an application's own `authenticate` at every way of serving it."""

import re

import aiohttp
import pytest

from tests.support import echo_tool, eventually, http, run, served, service_of, serving, write
from tests.terminal import served_in_terminal

TOOLS = """
from toolwire import Caller, Service, create_app
service = Service()
service.tool(lambda: "paid", name="pay")
def only(user):
    return lambda headers: Caller(user) if headers.get("x-user") == user else None
"""
APP = TOOLS + 'app = create_app(service, authenticate=only("ann"))\n'
MOUNTED = (
    TOOLS
    + """
from starlette.applications import Starlette
api = Starlette()
api.mount("/tools", create_app(service, authenticate=only("ann")))
"""
)


async def status(url, user=None):
    return (await http(f"{url}/function-call/tools", headers={"X-User": user} if user else {})).status


async def test_what_a_proxy_passes_on_is_not_local():
    names = [
        "Via",
        "X-Forwarded-Port",
        "X_Forwarded_For",
        "CF-Connecting-IP",
        "True-Client-IP",
        "X-Original-URI",
    ]
    async with (
        serving(service_of(echo_tool())) as url,
        aiohttp.ClientSession(version=aiohttp.HttpVersion10) as old,
    ):
        for path in ("/function-call/tools", "/metrics"):
            assert (await http(url + path, headers={"X-Request-Id": "1"})).status == 200
            assert (await old.get(url + path)).status == 401
            for name in names:
                assert (await http(url + path, headers={name: "1"})).status == 401, name


def raises(headers):
    raise ValueError(f"expired: {headers['authorization']}")


async def raises_later(headers):
    raises(headers)


@pytest.mark.parametrize("authenticate", [raises, raises_later, lambda headers: True])
async def test_an_authenticate_that_gives_no_caller_refuses_for_good(authenticate, caplog):
    async with serving(service_of(echo_tool()), authenticate=authenticate) as url:
        answer = await http(f"{url}/function-call/invoke", {"tool_id": "echo"}, key="old-token")
    assert (answer.status, "Retry-After" in answer.headers) == (401, False)
    assert answer.json["error_detail"]["retryable"] is False
    assert "authenticate" in caplog.text
    assert "old-token" not in caplog.text + answer.body.decode()


async def test_a_sign_in_link_is_no_way_around_authenticate():
    service = service_of()
    async with serving(service, authenticate=lambda headers: None) as url:
        link = service.store.keys.create_sign_in(60)
        assert (await http(f"{url}/admin/sources", key=link)).status == 401


@pytest.mark.parametrize(
    ("source", "words"),
    [(APP, ["app.py", "--no-auth"]), (APP, ["app.py", "--workers", 2]), (MOUNTED, ["app:service"])],
    ids=["no-auth", "workers", "mounted"],
)
async def test_serve_keeps_the_apps_check(tmp_path, source, words):
    write(tmp_path / "app.py", source)
    with served(*words, cwd=tmp_path) as process:
        assert [await status(process.url, user) for user in (None, "bob", "ann")] == [401, 401, 200]


def test_serve_prints_no_link_for_an_app_with_its_own_check(tmp_path):
    with served_in_terminal(write(tmp_path / "app.py", APP)) as announcement:
        assert "token=" not in announcement


async def test_a_reload_adds_and_changes_the_check_but_never_drops_it(tmp_path):
    file = write(tmp_path / "app.py", TOOLS)
    with served(file, "--reload") as process:

        async def admitted_after(source):
            before = len(process.log)
            write(tmp_path / "draft", source).replace(file)
            await eventually(lambda: re.search("[Rr]eloaded", process.log[before:]))
            return [user for user in ("ann", "bob") if await status(process.url, user) == 200]

        assert await admitted_after(APP) == ["ann"]
        assert await admitted_after(APP.replace("ann", "bob")) == ["bob"]
        assert await admitted_after(TOOLS) == ["bob"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (APP, ["app.py", "--stdio"]),
        (APP, ["toolwire.toml"]),
        (APP + 'other = create_app(service, authenticate=only("bob"))', ["app.py"]),
        (TOOLS + 'def make():\n    return create_app(service, authenticate=only("ann"))', ["app:service"]),
        (TOOLS + 'if __name__ == "__main__":\n    create_app(service, authenticate=only("ann"))', ["app.py"]),
    ],
    ids=["stdio", "gateway", "two", "factory", "main"],
)
def test_serve_refuses_to_start_where_the_check_cannot_be_kept(tmp_path, source, words):
    write(tmp_path / "app.py", source)
    write(tmp_path / "toolwire.toml", '[sources.own]\npython = "app.py"')
    done = run("serve", *words, "--port", 0, cwd=tmp_path, input="")
    assert (done.returncode, "authenticate" in done.stderr) == (2, True)
