"""`Access` against services that are not Toolwire."""

import json

import pytest
from aiohttp import web

from tests.support import DATA, json_lines, mock
from toolwire import Access, Call, CallError, Remote

ADD, CHECK = json.loads((DATA / "annex-a-messages.json").read_text("utf-8"))[:2]
TRAFFIC = {line["case"]: line["response"] for line in json_lines("gbz185-sdk-traffic.jsonl")}


def foreign(tools, answer=None):
    async def handle(request):
        if request.method != "POST":
            raise web.HTTPNotFound
        if "requestType" in await request.json():
            return web.json_response({"syncType": 1, "toolSyncList": tools})
        return (
            answer() if callable(answer) else web.json_response({"sessionId": "s", "toolResultList": answer})
        )

    return mock(handle)


async def test_a_gbz185_sdk_runtime_is_called_in_its_envelope():
    operations = []

    async def runtime(request):
        message = await request.json() if request.method == "POST" else {}
        if request.path != "/rpc" or "operation" not in message:
            return web.json_response({"error": "unknown operation"}, status=500)
        operations.append(message)
        return web.json_response(
            TRAFFIC["invoke" if message["operation"] == "tool.invoke" else "two versions"]
        )

    async with mock(runtime) as url, Access(f"{url}/rpc") as access:
        assert [(tool.id, tool.version) for tool in await access.list_tools()] == [("Aabbcc001", "2.0")]
        done, missing, failed = await access.batch([Call("add_schedule", {"date": "2025-11-20"})] * 3)
    assert operations[-1]["payload"]["toolInvokeList"][0]["toolVersion"] == "2.0"
    assert done.data == {"eventId": "e1"}
    assert (missing.code, missing.error.reason) == (50001, "TOOL_NOT_FOUND")
    assert (failed.message, failed.error.retryable) == ("boom", False)


@pytest.mark.parametrize(
    ("described", "properties", "required"),
    [
        (
            ADD["toolInputParam"],
            {name: {"description": text} for name, text in ADD["toolInputParam"].items()},
            None,
        ),
        ({"date": "string", "n": "int"}, {"date": {"type": "string"}, "n": {"type": "integer"}}, None),
        (
            {"n": {"type": "number", "required": True, "range": [0, 5]}},
            {"n": {"type": "number", "minimum": 0, "maximum": 5}},
            ["n"],
        ),
        (
            {"type": "object", "properties": {"n": {"type": "float"}}, "required": ["n"]},
            {"n": {"type": "number"}},
            ["n"],
        ),
        (
            {"type": "string", "title": "string"},
            {"type": {"type": "string"}, "title": {"type": "string"}},
            None,
        ),
        ({"d": {"type": "日期", "description": "哪天"}}, {"d": {"description": "哪天"}}, None),
    ],
)
async def test_each_way_to_describe_parameters_is_read(described, properties, required):
    async with foreign([ADD | {"toolInputParam": described}]) as url, Access(url) as access:
        [tool] = await access.list_tools()
    assert (tool.input_schema["properties"], tool.input_schema.get("required")) == (properties, required)


@pytest.mark.parametrize(
    ("answer", "code", "data"),
    [
        ({"toolId": "Aabbcc001", "code": 0}, 20000, {}),
        (
            [{"toolId": "Aabbcc001", "code": "0", "eventId": "e1", "content": ["x"]}],
            20000,
            {"eventId": "e1", "content": ["x"]},
        ),
        ([{"ok": True, "statusCode": 200, "toolOutputParam": "done"}], 20000, {"result": "done"}),
        ([{"code": 7, "message": "日程冲突"}], 50001, {}),
        ([{"toolOutputParam": {"code": 7, "message": "日程冲突"}}], 50001, {}),
        ([{"error": "日程冲突"}], 50001, {}),
        ([], 50003, {}),
        (lambda: web.Response(text="<html>"), 50003, {}),
        (lambda: web.Response(status=502), 50002, {}),
        (lambda: web.Response(status=401), 40003, {}),
    ],
)
async def test_each_way_to_answer_is_read(answer, code, data):
    async with foreign([ADD], answer) as url, Access(url) as access:
        result = await access.call("add_schedule", {"date": "tomorrow"})
    assert (result.code, result.data) == (code, data)
    assert code != 50001 or result.message == "日程冲突"


async def test_results_out_of_order_find_their_calls():
    answer = [{"toolId": tool["toolId"], "code": 0, "name": tool["toolName"]} for tool in (CHECK, ADD)]
    async with foreign([ADD, CHECK], answer) as url, Access(url) as access:
        results = await access.batch([Call("add_schedule"), Call("check_schedule")])
    assert [result.data["name"] for result in results] == ["add_schedule", "check_schedule"]


async def test_a_service_without_a_stream_is_polled():
    tools = [ADD]
    async with (
        foreign(tools) as url,
        Access(Remote(url, poll_interval=0.05)) as access,
        access.updates() as updates,
    ):
        tools.append(CHECK)
        assert (await anext(updates))[0].tool.name == "check_schedule"


async def test_something_else_at_the_url_is_not_an_empty_list():
    async def page(request):
        return web.json_response({"hello": "world"})

    async with mock(page) as url, Access(url) as access:
        with pytest.raises(CallError, match=r"not a GB/Z 185\.7 message"):
            await access.list_tools()
        assert (await access.call("any")).error.executed == "no"


async def test_access_checks_both_ways_for_a_service_that_does_not():
    tool = {
        "toolId": "t",
        "toolInputParam": {"n": {"type": "integer", "required": True}},
        "outputSchema": {"type": "array", "items": {"type": "integer", "maximum": 5}},
    }
    received = []

    async def service(request):
        message = await request.json() if request.method == "POST" else {}
        if "toolInvokeList" not in message:
            return web.json_response({"toolSyncList": [tool]})
        received.extend(sent["toolInputParam"] for sent in message["toolInvokeList"])
        items = [{"toolId": "t", "code": 0, "toolOutputParam": {"result": [sent["n"]]}} for sent in received]
        return web.json_response({"toolResultList": items})

    async with mock(service) as url, Access(url) as access:
        mended, refused, withheld = await access.batch([Call("t", {"n": n}) for n in ("５", "many", 6)])
    assert received == [{"n": 5}, {"n": 6}]
    assert (mended.data, mended.corrections[0].rule) == ([5], "text_to_number")
    assert (refused.error.error_field, refused.error.executed) == ("n", "no")
    assert (withheld.error.reason, withheld.data) == ("invalid_output", {})


async def test_a_full_endpoint_is_found_on_a_host_that_forbids_other_paths():
    async def host(request):
        if request.path != "/api/tools":
            return web.Response(status=403)
        return web.json_response({"syncType": 1, "toolSyncList": [{"toolId": "a", "toolName": "a"}]})

    async with mock(host) as url, Access(f"{url}/api/tools") as access:
        assert [tool.id for tool in await access.list_tools()] == ["a"]
