"""Clauses 4 to 6 and Annex A of GB/Z 185.7. docs/wire.md maps each clause to its test."""

import asyncio
import json
import re
import time

import aiohttp
import pytest
from aiohttp import web

from tests.support import DATA, ROOT, echo_tool, http, invoke, item, mock, service_of, serving
from toolwire import Access, Call
from toolwire.examples.calendar import create_service

ADD, CHECK, LIST, SYNC, INVOKE, RESULT = json.loads((DATA / "annex-a-messages.json").read_text("utf-8"))


@pytest.fixture
async def calendar(tmp_path):
    async with serving(create_service(tmp_path / "calendar.db")) as url:
        yield url


def holds(actual, shown):
    """Whether every field that the annex shows is there with its value."""
    if isinstance(shown, dict):
        return all(key in actual and (key == "timestamp" or holds(actual[key], shown[key])) for key in shown)
    if isinstance(shown, list):
        return len(actual) == len(shown) and all(map(holds, actual, shown))
    return actual == shown and type(actual) is type(shown)


def annex_service(received):
    async def answer(request):
        if request.method != "POST" or request.path != "/tools":
            raise web.HTTPNotFound
        received.append(await request.json())
        return web.json_response(SYNC if "requestType" in received[-1] else RESULT)

    return mock(answer)


async def test_one_to_many_and_many_to_many():
    async with (
        serving(service_of(echo_tool("left"))) as left,
        serving(service_of(echo_tool("right"))) as right,
        Access(left, right) as first,
        Access([left, right]) as second,
    ):
        for access in (first, second):
            results = await access.batch([Call("left", {"n": 1}), Call("right", {"n": 2})])
            assert [result.data for result in results] == [{"n": 1}, {"n": 2}]


async def test_access_turns_instructions_into_the_tables():
    received = []
    async with annex_service(received) as url, Access(f"{url}/tools") as access:
        tools = await access.list_tools()
        arguments = INVOKE["toolInvokeList"][0]["toolInputParam"]
        result = await access.session("session-001").call("add_schedule", arguments)
    assert [(tool.id, tool.name, tool.version) for tool in tools] == [
        ("Aabbcc001", "add_schedule", "1.0"),
        ("Aabbcc002", "check_schedule", "1.0"),
    ]
    assert (result.success, result.code, result.data) == (True, 20000, {})
    assert holds(received[0], LIST)
    assert holds(received[-1], INVOKE)


async def test_service_answers_the_annex(calendar):
    assert holds((await http(f"{calendar}/gbz185", LIST)).json, SYNC)
    assert holds((await http(f"{calendar}/gbz185", INVOKE)).json, RESULT)
    [read] = await invoke(calendar, item("Aabbcc002", {"date": "2025-11-20"}))
    assert read["toolOutputParam"] == {"scheduleList": [INVOKE["toolInvokeList"][0]["toolInputParam"]]}


async def test_descriptors_have_the_fields_of_table_1(calendar):
    answer = await http(f"{calendar}/gbz185", LIST)
    assert "添加日程".encode() in answer.body
    for descriptor, shown in zip(answer.json["toolSyncList"], (ADD, CHECK), strict=True):
        for field in ("toolId", "toolName", "toolDescription", "toolVersion"):
            assert descriptor[field] == shown[field]
        for side in ("toolInputParam", "toolOutputParam"):
            assert descriptor[side].keys() == shown[side].keys()
            assert all(entry["type"] and entry["description"] for entry in descriptor[side].values())


@pytest.mark.parametrize(
    "timestamp", [None, 1763434694, 1763434694123, "2025-11-18T10:58:14+08:00", "2025-322"]
)
async def test_table_2_and_table_3(calendar, timestamp):
    asked = {"requestType": 2, "timestamp": timestamp, "toolRequestList": ["Aabbcc002", "gone"], "other": 1}
    sync = (await http(f"{calendar}/gbz185", asked)).json
    assert sync["syncType"] == 2
    assert type(sync["timestamp"]) is int and abs(sync["timestamp"] - time.time()) < 600
    assert [entry["toolId"] for entry in sync["toolSyncList"]] == ["Aabbcc002"]


async def test_service_pushes_table_4():
    service = service_of(echo_tool("old"))
    async with serving(service) as url, aiohttp.ClientSession() as session:
        async with session.get(f"{url}/gbz185/updates") as stream:

            async def notice():
                while not (line := await stream.content.readline()).startswith(b"data:"):
                    pass
                return json.loads(line[5:])

            service.add(echo_tool("new", description="回声", version="2.0"))
            entry = {"toolId": "new", "toolName": "new", "toolDescription": "回声", "toolVersion": "2.0"}
            assert holds(await notice(), {"syncType": 2, "timestamp": 0, "toolUpdateList": [entry]})
            service.remove("old")
            assert holds(await notice(), {"toolUpdateList": [{"toolId": "old", "removed": True}]})
        assert stream.content_type == "text/event-stream"


async def test_access_fetches_what_a_notice_names():
    received, changed = [], asyncio.Event()

    async def answer(request):
        if request.method == "GET":
            stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await stream.prepare(request)
            await changed.wait()
            await stream.write(
                b'data: {"syncType": 2,\r\ndata: "toolUpdateList": [{"toolId": "Aabbcc002"}]}\r\n\r\n'
            )
            await asyncio.sleep(60)
        received.append(await request.json())
        return web.json_response({"syncType": 1, "toolSyncList": [CHECK if changed.is_set() else ADD]})

    async with mock(answer) as url, Access(url) as access, access.updates() as updates:
        changed.set()
        assert [change.tool.id for change in await anext(updates)] == ["Aabbcc002"]
        assert [tool.name for tool in await access.list_tools()] == ["add_schedule", "check_schedule"]
    assert holds(received[1], {"requestType": 2, "toolRequestList": ["Aabbcc002"]})


@pytest.mark.parametrize("session_id", ["会话-1", 7, 2**70, "7"])
async def test_table_5_and_table_6(session_id):
    async with serving(service_of(echo_tool())) as url:
        items = [item("echo", {"n": 2**70}), item("absent"), item("echo", toolVersion="9")]
        answer = (await http(f"{url}/gbz185", {"sessionId": session_id, "toolInvokeList": items})).json
    results = [
        {"toolId": "echo", "code": 0, "message": "success", "toolOutputParam": {"n": 2**70}},
        {"toolId": "absent", "code": 40001, "errorDetail": {"reason": "unknown_tool"}},
        {"toolId": "echo", "code": 40001, "errorDetail": {"reason": "unknown_version", "executed": "no"}},
    ]
    assert holds(answer, {"sessionId": session_id, "timestamp": 0, "toolResultList": results})


def test_the_conformance_table_names_real_tests():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs" / "wire.md").read_text("utf-8")))
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert named and named <= set(re.findall(r"def (test_\w+)", sources))
