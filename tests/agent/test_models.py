"""The real SDKs against mocks: what is sent, what is understood, and what is a fault."""

import os
import subprocess
import sys
import traceback
from contextlib import aclosing, asynccontextmanager

import msgspec
import pytest
from aiohttp import web

from tests.agent.providers import anthropic_server, calls, chunk, openai_server, refuses, says, streams
from tests.support import echo_tool, free_port, mock, service_of
from toolwire import Access
from toolwire.agent.model import Answers, ModelError, Prompt, Text, Thinking, Turn
from toolwire.agent.models import AnthropicModel, OpenAIModel
from toolwire.core.errors import ConfigError
from toolwire.wire.providers import Exports
from toolwire.wire.tool_calls import ToolAnswer, ToolCall

KEY = "sk-secret-0123456789"
KINDS = {"openai": (openai_server, OpenAIModel), "anthropic": (anthropic_server, AnthropicModel)}
both = pytest.mark.parametrize("kind", KINDS)
THINKS = {"thinking": {"type": "enabled", "budget_tokens": 10_000}}


@pytest.fixture(autouse=True)
def no_ambient_provider(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
async def tools():
    async with Access(service_of(echo_tool("add"), echo_tool("now"))) as access:
        return Exports(await access.list_tools())


@asynccontextmanager
async def talking(kind, script, request=None, **options):
    serve, make = KINDS[kind]
    async with (
        serve(script, **options) as server,
        closing(make("mock", base_url=server.url, api_key=KEY, **request or {})) as model,
    ):
        yield model, server


@asynccontextmanager
async def closing(model):
    yield model
    await model.close()


async def ask(model, tools, *history):
    return [item async for item in model.reply("Be brief.", history or [Prompt("Hi")], tools)]


async def fault(model, tools):
    with pytest.raises(ModelError) as raised:
        async for item in model.reply("", [Prompt("Hi")], tools):
            assert not isinstance(item, Turn)
    assert KEY not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


def answered(turn, text="ok"):
    stored = msgspec.json.decode(msgspec.json.encode(turn), type=Turn)
    return stored, Answers([ToolAnswer(call, text) for call in turn.calls])


def joined(items, kind):
    return "".join(item.text for item in items if isinstance(item, kind))


@both
@pytest.mark.parametrize("streaming", [True, False])
async def test_a_reply_arrives_and_goes_back(kind, streaming, tools):
    script = [
        calls(("add", '{"a":"周会"}'), ("now", {}), text="Let me see.", thinking="Two calls."),
        says("Done."),
    ]
    async with talking(kind, script, streaming=streaming) as (model, server):
        *pieces, turn = await ask(model, tools)
        assert (joined(pieces, Text), joined(pieces, Thinking)) == ("Let me see.", "Two calls.")
        assert [(c.name, c.arguments) for c in turn.calls] == [("add", '{"a":"周会"}'), ("now", "{}")]
        await model.close()
        assert (await ask(model, tools, Prompt("Hi"), *answered(turn)))[-1].text == "Done."
    assert not server.broken_rules
    assert "Two calls." in str(server.requests[1]["messages"])


@both
async def test_request_fields_are_sent_and_empty_tools_are_not(kind):
    request = {"temperature": 0.5, "max_tokens": 9, "extra_body": {"top_k": 3}, "timeout": 20}
    async with talking(kind, [says("Hi")], request) as (model, server):
        await ask(model, Exports([]))
    [sent] = server.requests
    assert (sent["temperature"], sent["max_tokens"], sent["top_k"]) == (0.5, 9, 3)
    assert not sent.keys() & {"tools", "tool_choice", "parallel_tool_calls", "timeout"}


async def test_geminis_signature_goes_back_exactly(tools):
    async with talking("openai", [calls(("add", {}), ("now", {})), says("")], flavour="gemini") as (
        model,
        server,
    ):
        await ask(model, tools, Prompt("Hi"), *answered((await ask(model, tools))[-1]))
    first, second = server.requests[1]["messages"][2]["tool_calls"]
    assert first["extra_content"] == {"google": {"thought_signature": "signed/1=="}}
    assert "extra_content" not in second


async def test_reasoning_goes_back_under_its_own_name_and_only_to_its_own_provider(tools):
    call = {"index": 0, "id": "a", "function": {"name": "now", "arguments": ""}}
    script = [
        streams(chunk(reasoning="H"), chunk("stop", reasoning="m", tool_calls=[call])),
        says(""),
        says(""),
    ]
    async with talking("openai", script) as (model, server):
        history = Prompt("Hi"), *answered((await ask(model, tools))[-1])
        await ask(model, tools, *history)
        async with closing(OpenAIModel("m", base_url=server.url.replace("127.0.0.1", "localhost"))) as other:
            await ask(other, tools, *history)
    assert [sent["messages"][2].get("reasoning") for sent in server.requests[1:]] == ["Hm", None]


async def test_parallel_calls_are_asked_for_until_a_server_refuses(tools):
    async with talking("openai", [says("a"), says("b")], flavour="glm") as (model, server):
        assert [(await ask(model, tools))[-1].text for _ in range(2)] == ["a", "b"]
    assert [sent.get("parallel_tool_calls") for sent in server.requests] == [True, None, None]


@pytest.mark.parametrize("maker", KINDS)
@pytest.mark.parametrize(
    ("kind", "request_", "options"),
    [
        *[("openai", {}, {"flavour": flavour}) for flavour in ("openai", "deepseek", "gemini", "glm")],
        ("openai", {"prompted": True}, {"flavour": "plain"}),
        ("anthropic", THINKS, {}),
    ],
)
async def test_an_awkward_history_suits_every_provider(maker, kind, request_, options, tools):
    arguments = ["", '{"a": ', "[1]", "{'a': 1}"]
    made = calls(
        *[("add", text) for text in arguments], ids=["", "x", "x", "functions.add:0"], thinking="Hm."
    )
    async with talking(maker, [made]) as (model, _):
        turn = (await ask(model, tools))[-1]
    assert [call.arguments for call in turn.calls[1:]] == arguments[1:]
    assert len({call.id for call in turn.calls} - {""}) == 4
    unanswered = Turn(" ", [ToolCall("x", "天气.get", {})])
    history = [Prompt("a"), Prompt(" "), Turn(""), Prompt("b"), *answered(turn), Prompt("c"), unanswered]
    history += [Prompt("d"), Turn("e"), Prompt("f"), *answered(turn)]
    async with talking(kind, [says("Done.")], request_, **options) as (model, _):
        assert (await ask(model, tools, *history))[-1].text == "Done."


async def test_thinking_stays_on_through_anthropics_own_tool_use(tools):
    async with talking("anthropic", [calls(("now", ""), thinking="Hm."), says("")], THINKS) as (
        model,
        server,
    ):
        await ask(model, tools, Prompt("Hi"), *answered((await ask(model, tools))[-1]))
    assert server.requests[1]["thinking"] == THINKS["thinking"]


def part(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


A, B = '{"a":1}', '{"a":2}'
TWO = [("add", A), ("add", B)]


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([part("add", A), part("add", B)], TWO),
        ([part("add", A, index=0, id=""), part("add", A, index=0, id="")], [("add", A)] * 2),
        ([part("add", A, index=0, id="x"), part("add", B, index=0, id="x")], TWO),
        ([part("add", A, index=0, id="x"), part("add", A, index=0, id="y")], [("add", A)] * 2),
        ([part("add", {"a": 1}, index=0), part("add", {"a": 2}, index=1)], TWO),
        ([part("add", index=0), part("add", index=1), part(None, B, index=1), part(None, A, index=0)], TWO),
        ([part("add", id="x"), part("add", id="y"), part(None, A, id="x"), part(None, B, id="y")], TWO),
        ([part("add", ""), part(None, A), part("add", ""), part(None, B)], TWO),
        ([part("add", '{"a":'), part("add", '{"b":1}'), part("add", "}"), part("add", "")], [("add", '{"a":{"b":1}}')]),
        ([part("add", '{"a"', id="x"), part(None, ":1}", id="y")], [("add", A)]),
        ([part("add", '{"a"', id="x"), part(None, ":1}"), part("add", A, id="x")], [("add", A)]),
        ([part("a", index=0), part("dd", A, index=0)], [("add", A)]),
        ([part("now"), part("add", A), part("", "", index=5)], [("now", ""), ("add", A)]),
    ],
)  # fmt: skip
async def test_calls_are_put_together_from_any_chunks(fragments, expected, tools):
    chunks = [chunk("", tool_calls=[fragment]) for fragment in fragments]
    async with talking("openai", [streams(*chunks, "null", chunk("stop"))]) as (model, _):
        [turn] = await ask(model, tools)
    assert [(call.name, call.arguments) for call in turn.calls] == expected


async def test_content_may_come_in_parts(tools):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "A greeting."}]}
    parts = [{"type": "text", "text": "Hel"}, {"type": "reference", "reference_ids": [1]}]
    script = [streams(chunk(content=[thought]), chunk(content=parts), chunk("stop", content="lo"))]
    async with talking("openai", script) as (model, _):
        *pieces, turn = await ask(model, tools)
    assert (joined(pieces, Thinking), turn.text) == ("A greeting.", "Hello")


async def test_ids_are_unique_across_turns(tools):
    async with talking("openai", [calls(("now", {}), ids=["0"])] * 2) as (model, _):
        [first] = await ask(model, tools)
        [second] = await ask(model, tools, Prompt("Hi"), *answered(first))
    assert first.calls[0].id == "0" != second.calls[0].id


@both
@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (refuses(404, "model not found"), "has no model 'mock'"),
        (refuses(429, "Slow down."), "rate limit"),
        (refuses(400, "This model's maximum context length is 8 tokens."), "too long"),
        (refuses(400, "prompt is too long: 9 tokens > 8 maximum"), "too long"),
        (refuses(400, "API key not valid."), "refused the API key"),
        (refuses(500, f"\x1b[2J{KEY}\n" + "x" * 9000), "HTTP 500. It said: [2J[key] x"),
        (calls(("add", {}), fault="dropped"), "broke"),
        (calls(("add", {}), fault="ended"), "ended before"),
        (calls(("add", {}), fault="error"), "Overloaded"),
        (calls(("add", {}), finish="length"), "length limit"),
        (calls(("add", '{"a": '), finish="max_tokens"), "length limit"),
        (calls(("add", {}), finish="content_filter"), "content filter"),
        (says("I can", finish="refusal"), "content filter"),
        (calls(("add", {}), finish="insufficient_system_resource"), "insufficient_system_resource"),
        (says('<tool_call>{"name": "now"}</tool_call>', finish="length"), "length limit"),
    ],
)
async def test_a_fault_is_a_clear_error_and_no_turn(kind, reply, words, tools):
    async with talking(kind, [reply]) as (model, _):
        message = await fault(model, tools)
    assert words in message and len(message) < 400


@pytest.mark.parametrize(
    "event",
    ["{", {"choices": [{"delta": 3}]}, chunk("tool_calls"), chunk("stop", tool_calls=[part(None, A)])],
)
async def test_a_garbled_stream_is_a_fault(event, tools):
    async with talking("openai", [streams(event, chunk("tool_calls"))]) as (model, _):
        await fault(model, tools)


@both
async def test_a_wrong_key_is_not_repeated(kind, tools):
    async with talking(kind, [], key="another") as (model, _):
        assert f"refused the API key. Check {kind.upper()}_API_KEY" in await fault(model, tools)


@both
async def test_a_passing_rate_limit_is_retried(kind, tools):
    async with talking(kind, [refuses(429, times=2), says("Hi")]) as (model, _):
        assert (await ask(model, tools))[-1].text == "Hi"


@both
async def test_an_unreachable_server_is_named(kind, tools):
    address = f"127.0.0.1:{free_port()}"
    async with closing(KINDS[kind][1]("m", base_url=f"http://{address}")) as model:
        assert f"{address} cannot be reached" in await fault(model, tools)


@both
@pytest.mark.parametrize(
    ("body", "words"), [("<html>", "base URL"), ("[]", "base URL"), ('{"error": "No credit."}', "No credit.")]
)
async def test_an_answer_that_is_no_reply_is_a_fault(kind, body, words, tools):
    async def answer(request):
        return web.Response(text=body)

    async with mock(answer) as url, closing(KINDS[kind][1]("m", base_url=url)) as model:
        assert words in await fault(model, tools)


@both
async def test_a_reply_may_be_abandoned(kind, tools):
    async with talking(kind, [says("One two three four"), says("Next")]) as (model, _):
        async with aclosing(model.reply("", [Prompt("Hi")], tools)) as reply:
            assert await anext(reply) == Text("One two")
        assert (await ask(model, tools))[-1].text == "Next"


@both
@pytest.mark.parametrize("key", [None, KEY])
async def test_settings_come_from_the_environment(kind, key, tools, monkeypatch):
    serve, make = KINDS[kind]
    async with serve([says("Hi")], key=key) as server:
        monkeypatch.setenv(f"{kind.upper()}_BASE_URL", server.url)
        monkeypatch.setenv(f"{kind.upper()}_API_KEY", f"{key or ''}\r\n")
        async with closing(make("mock")) as model:
            assert (await ask(model, tools))[-1].text == "Hi"


@both
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "set [A-Z]+_API_KEY"),
        ({"base_url": "localhost:11434"}, "http://"),
        ({"api_key": "\ufeffsk"}, "character"),
        ({"api_key": "k", "tool_choice": "required"}, "auto"),
        ({"api_key": "k", "extra_body": {"stream": False}}, "'stream'"),
    ],
)
def test_a_wrong_setting_is_refused_at_once(kind, options, words):
    with pytest.raises(ConfigError, match=words):
        KINDS[kind][1]("m", **options)


def test_importing_loads_no_sdk():
    code = "import sys, toolwire.agent.models; assert not {'openai', 'anthropic'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
