"""`export` and `run_tool_calls`, as a loop of one's own uses them."""

import json

import pytest

from benchmarks.bfcl_exports import functions
from tests.support import echo_tool, free_port, run, service_of, serving
from toolwire import Access, ConfigError, Service, SyncAccess, Tool
from toolwire.examples.calendar import service as calendar
from toolwire.wire.names import legal_name

NAME, CITY = legal_name("天气.查询"), legal_name("城市")
SCHEMA = {
    "type": "object",
    "properties": {"城市": {"enum": ["北京"]}, "days": {"type": "integer"}},
    "required": ["城市"],
    "additionalProperties": False,
}
GOOD, BAD = {CITY: "北京"}, {CITY: "城市"}


def weather(**options):
    return service_of(echo_tool("天气.查询", SCHEMA, **options))


def chat(*calls, name=NAME, ending="tool_calls"):
    calls = [
        {
            "id": "",
            "type": "function",
            "function": {"name": name, "arguments": call if isinstance(call, str) else json.dumps(call)},
        }
        for call in calls
    ]
    message = {"role": "assistant", "content": None, "tool_calls": calls}
    return {"choices": [{"index": 0, "finish_reason": ending, "message": message}]}


def responses(*calls, cut=False):
    items = [
        {"type": "function_call", "id": "fc", "call_id": "c", "name": NAME, "arguments": json.dumps(call)}
        for call in calls
    ]
    ending = (
        {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        if cut
        else {"status": "completed"}
    )
    return {"output": [{"type": "reasoning", "id": "r", "summary": []}, *items], **ending}


def claude(*calls, ending="tool_use"):
    blocks = [{"type": "tool_use", "id": "c", "name": NAME, "input": call} for call in calls]
    built_in = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    return {
        "role": "assistant",
        "content": [{"type": "text", "text": "…"}, built_in, *blocks],
        "stop_reason": ending,
    }


def gemini(*calls, key="functionCall", **ending):
    parts = [{key: {"name": NAME, "args": call}} for call in calls]
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": "…"}, *parts]}, **ending}]}


async def told(access, reply):
    return [json.loads(message["content"]) for message in await access.run_tool_calls(reply)]


async def test_each_provider_is_answered_in_its_own_format_from_any_part_of_its_reply():
    from anthropic.types import Message
    from openai.types.chat import ChatCompletion
    from openai.types.responses import Response

    text = '{"城市":"北京"}'
    completion, response, message = chat(GOOD, GOOD), responses(GOOD, GOOD), claude(GOOD, GOOD)
    choice, sdk_choice = completion["choices"][0], ChatCompletion.construct(**completion).choices[0]
    content = gemini(GOOD, GOOD)["candidates"][0]["content"]
    expectations = [
        (
            [
                completion,
                choice,
                choice["message"],
                ChatCompletion.construct(**completion),
                sdk_choice.message,
            ],
            [{"role": "tool", "tool_call_id": "", "content": text}] * 2,
        ),
        (
            [
                response,
                response["output"],
                Response.construct(**response),
                Response.construct(**response).output,
            ],
            [{"type": "function_call_output", "call_id": "c", "output": text}] * 2,
        ),
        (
            [message, message["content"], Message.construct(**message), Message.construct(**message).content],
            [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": text}] * 2}],
        ),
        (
            [gemini(GOOD, GOOD), gemini(GOOD, GOOD, key="function_call"), content, content["parts"]],
            [
                {
                    "role": "user",
                    "parts": [{"functionResponse": {"name": NAME, "response": {"output": {"城市": "北京"}}}}]
                    * 2,
                }
            ],
        ),
    ]
    async with serving(weather()) as url, Access(url) as access:
        for replies, expected in expectations:
            for reply in replies:
                assert await access.run_tool_calls(reply) == expected


async def test_errors_use_the_names_that_the_model_knows():
    async with Access(weather()) as access:
        wrong, missing, right = await told(access, chat(BAD, "", GOOD))
        assert wrong["error"]["field"] == CITY
        assert f'{CITY}: expected "北京", got "城市"' in wrong["error"]["message"]
        assert f"{CITY}: is required" in missing["error"]["message"]
        assert right == {"城市": "北京"}
        [unknown] = await told(access, chat(GOOD, name="天气.查"))
        assert f"Did you mean '{NAME}'" in unknown["error"]["message"]
        assert (await access.run_tool_calls(claude(BAD)))[0]["content"][0]["is_error"] is True
        [part] = (await access.run_tool_calls(gemini(BAD)))[0]["parts"]
        assert part["functionResponse"]["response"]["error"]["field"] == CITY


async def test_a_result_with_geminis_reserved_key_goes_to_it_as_text():
    schema = {"items": [{"$ref": "#/$defs/Order"}]}
    async with Access(service_of(echo_tool("天气.查询"))) as access:
        [message] = await access.run_tool_calls(gemini(schema, {"ref": 1}))
    reserved, plain = (part["functionResponse"]["response"]["output"] for part in message["parts"])
    assert (json.loads(reserved), plain) == (schema, {"ref": 1})


async def test_a_reply_that_was_cut_off_runs_nothing():
    ran = []

    async def record(arguments, ctx):
        ran.append(arguments)

    async with Access(service_of(Tool(name="天气.查询", input_schema=SCHEMA, handler=record))) as access:
        for reply in (
            chat(GOOD, GOOD, ending="length"),
            responses(GOOD, GOOD, cut=True),
            claude(GOOD, GOOD, ending="max_tokens"),
            gemini(GOOD, GOOD, finishReason="MAX_TOKENS"),
            gemini(GOOD, GOOD, key="function_call", finish_reason="MAX_TOKENS"),
        ):
            assert str(await access.run_tool_calls(reply)).count("cut off by its length limit") == 2
        for reply in (
            chat(GOOD, GOOD, ending="abort"),
            responses(GOOD, GOOD) | {"status": "queued"},
            claude(GOOD, GOOD, ending="schema_enforcement_failed"),
            gemini(GOOD, GOOD, finishReason="UNEXPECTED_TOOL_CALL"),
            gemini(GOOD, GOOD, finishReason="SAFETY"),
        ):
            assert str(await access.run_tool_calls(reply)).count("cut off by the provider") == 2
    assert not ran


async def test_no_calls_give_no_messages_and_other_things_are_refused():
    prose = {"role": "assistant", "content": '<tool_call>{"name": "echo"}</tool_call>'}
    blocked = {"promptFeedback": {"blockReason": "SAFETY"}}
    async with Access(weather()) as access:
        for reply in (chat(), prose, responses(), claude(), gemini(), blocked, []):
            assert await access.run_tool_calls(reply) == []
        for mistake in (
            "text",
            None,
            {},
            {"choices": [{"delta": {}}]},
            [chat(GOOD)["choices"][0]["message"]],
        ):
            with pytest.raises(ConfigError):
                await access.run_tool_calls(mistake)


async def test_a_service_that_is_down_is_an_answer():
    async with Access(f"http://127.0.0.1:{free_port()}", retries=0) as access:
        [answer] = await told(access, chat(GOOD))
    assert (answer["error"]["reason"], answer["error"]["executed"]) == ("unreachable", "no")


async def test_strict_nulls_are_absent_even_without_repair():
    service = Service("notes")

    @service.tool(repair=False)
    def find(tag: str | None = None, limit: int = 5) -> dict:
        return {"tag": tag, "limit": limit}

    reply = chat({"tag": None, "limit": None}, name="find")
    async with Access(service) as access:
        await access.export("openai")
        assert (await told(access, reply))[0]["error"]["field"] == "limit"
        assert (await access.export("openai", strict=True))[0]["function"]["strict"] is True
        assert await told(access, reply) == [{"tag": None, "limit": 5}]


def test_many_tools_are_all_exported_with_a_warning(caplog):
    with SyncAccess(service_of(*(echo_tool(f"tool{n}") for n in range(129)))) as access:
        assert len(access.export("anthropic", tools=access.list_tools()[:128])) == 128
        assert access.export("gemini", tools=[]) == []
        assert not caplog.records
        assert len(functions("gemini", access.export("gemini"))) == 129
        assert "search" in caplog.text
        assert access.run_tool_calls(chat({"a": 1}, name="tool128"))[0]["content"] == '{"a":1}'


def test_the_command_prints_the_same(tmp_path):
    target = "toolwire.examples.calendar:service"
    printed = run("export", target, "--format", "openai-responses", "--strict", cwd=tmp_path)
    with SyncAccess(calendar) as access:
        assert json.loads(printed.stdout) == access.export("openai-responses", strict=True)
    for options in (["--format", "claude"], ["--format", "gemini", "--strict"]):
        refused = run("export", target, *options, cwd=tmp_path)
        assert (refused.returncode, "openai-responses" in refused.stderr) == (2, True)
