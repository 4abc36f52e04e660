import asyncio
import json
import time

import aiohttp
import pytest
import uvicorn
from fastapi import FastAPI

from tests.support import app_of, echo_tool, eventually, http, invoke, item, json_lines, service_of, serving
from toolwire import Access, Limits, Service, ToolError
from toolwire.server.run import listen, url_of

LIST = b'{"requestType": 1}'


def deep(depth):
    arguments = b'{"a":' * depth + b"1" + b"}" * depth
    return b'{"sessionId": "s", "toolInvokeList": [{"toolId": "echo", "toolInputParam": %b}]}' % arguments


@pytest.fixture
async def url():
    async with serving(service_of(echo_tool(), limits=Limits(body_bytes=500_000, batch_items=3))) as url:
        yield url


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b'{"requestType": ', {}, 400, "not valid JSON"),
        (b"", {}, 400, "empty"),
        (b"[]", {}, 400, "object"),
        (b"{}", {}, 400, "requestType"),
        (b'{"requestType": 3}', {}, 400, "1 (list) or 2"),
        (b'{"requestType": "1"}', {}, 400, "requestType"),
        (b'{"toolInvokeList": []}', {}, 400, "sessionId"),
        (b'{"sessionId": true, "toolInvokeList": []}', {}, 400, "sessionId"),
        (b'{"sessionId": "s", "toolInvokeList": [{}]}', {}, 400, "toolId"),
        (b'{"operation": "tool.remove"}', {}, 400, "tool.list"),
        ('{"sessionId": "会话", "toolInvokeList": []}'.encode("gbk"), {}, 400, "UTF-8"),
        ('{"requestType": 1, "note": "会话"}'.encode("gbk"), {}, 400, "UTF-8"),
        (LIST.decode().encode("utf-16"), {}, 400, "UTF-8"),
        (LIST, {"Content-Type": "text/plain"}, 415, "application/json"),
        (LIST, {"Origin": "http://pages.example"}, 403, "Origin"),
        (LIST, {"Host": "rebound.example"}, 401, "--no-auth"),
        (LIST, {"X-Forwarded-For": "127.0.0.1"}, 401, "--no-auth"),
        (b" " * 500_001, {}, 413, "500000"),
        (deep(129), {}, 413, "128"),
        (deep(50_000), {}, 413, "128"),
        (
            json.dumps({"sessionId": "s", "toolInvokeList": [item("echo")] * 4}).encode(),
            {},
            413,
            "limit of 3",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_bad_input_is_refused_with_its_cause(url, body, headers, status, cause):
    answer = await http(f"{url}/gbz185", body, headers=headers)
    assert (answer.status, answer.json["code"]) == (status, 40003 if status in (401, 403) else 40001)
    assert cause in answer.json["message"]
    assert (await http(f"{url}/gbz185", LIST)).status == 200


async def test_what_is_merely_unusual_is_accepted(url):
    assert (await http(f"{url}/gbz185", b"\xef\xbb\xbf" + LIST)).status == 200
    assert (await http(f"{url}/gbz185/", LIST, headers={"Origin": url})).status == 200
    assert (
        await http(f"{url}/gbz185", LIST, headers={"Content-Type": "Application/JSON; charset=utf-8"})
    ).status == 200
    assert (await http(f"{url}/gbz185", deep(128))).json["toolResultList"][0]["code"] == 0


async def test_a_chunked_body_meets_the_same_limit(url):
    async def chunks():
        for _ in range(6):
            yield b" " * 100_000

    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
        assert (await session.post(f"{url}/gbz185", data=chunks())).status == 413


async def test_wrong_routes_say_what_is_right(url):
    assert "POST /gbz185" in (await http(f"{url}/tools")).json["message"]
    assert (await http(f"{url}/gbz185")).headers["Allow"] == "POST"
    assert [(await http(f"{url}/{route}")).status for route in ("healthz", "readyz")] == [200, 200]


async def test_no_auth_admits_any_host_but_no_foreign_page():
    async with serving(service_of(), no_auth=True, allowed_origins=["https://app.example"]) as url:
        for headers, status in [
            ({"Host": "tools.example"}, 200),
            ({"Origin": "https://app.example"}, 200),
            ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ]:
            assert (await http(f"{url}/gbz185", LIST, headers=headers)).status == status


async def test_load_past_the_limit_is_shed():
    service, release = Service(limits=Limits(calls_in_flight=2)), asyncio.Event()
    running = []

    @service.tool(effect="read")
    async def wait():
        running.append(1)
        await release.wait()

    async with serving(service) as url:
        batch = asyncio.create_task(invoke(url, *[item("wait")] * 3))
        await eventually(lambda: len(running) == 2)
        shed = await http(f"{url}/gbz185", {"sessionId": "s", "toolInvokeList": [item("wait")]})
        assert (shed.status, shed.headers["Retry-After"], shed.json["errorDetail"]["reason"]) == (
            503,
            "1",
            "overloaded",
        )
        release.set()
        assert [result["code"] for result in await batch] == [0, 0, 50003]


@pytest.mark.parametrize(("effect", "fate"), [("read", "cancelled"), ("write", "finished")])
async def test_a_disconnect_cancels_a_read_and_never_a_write(effect, fate):
    service, events = Service(), []

    @service.tool(effect=effect)
    async def work():
        events.append("began")
        try:
            await asyncio.sleep(60 if effect == "read" else 0.4)
            events.append("finished")
        except asyncio.CancelledError:
            events.append("cancelled")

    async with serving(service) as url:
        call = asyncio.create_task(invoke(url, item("work")))
        await eventually(lambda: events)
        call.cancel()
        await eventually(lambda: events == ["began", fate])


async def test_mounted_in_fastapi_without_a_lifespan():
    service, outer = service_of(echo_tool()), FastAPI()
    outer.mount("/tools", app_of(service))
    server = uvicorn.Server(uvicorn.Config(outer, log_config=None))
    with listen("127.0.0.1", 0) as listener:
        running = asyncio.create_task(server.serve([listener]))
        async with Access(f"{url_of(listener)}/tools") as access, access.updates() as updates:
            assert (await access.call("echo", {"a": 1})).data == {"a": 1}
            service.remove("echo")
            assert (await anext(updates))[0].removed
        server.should_exit = True
        await running


async def test_middleware_that_replays_the_body_does_not_stall_a_lasting_call():
    service, sent = Service(), []
    service.tool(lambda: time.sleep(0.2), name="slow")
    body = json.dumps({"sessionId": "s", "toolInvokeList": [item("slow")]}).encode()
    replays = iter([{"type": "http.request", "body": body}] * 1000)

    async def receive():
        return next(replays, {"type": "http.disconnect"})

    async def send(message):
        sent.append(message)

    scope = {
        "type": "http",
        "method": "POST",
        "path": "/gbz185",
        "headers": [(b"content-type", b"application/json")],
    }
    await app_of(service, no_auth=True)(scope, receive, send)
    assert json.loads(sent[-1]["body"])["toolResultList"][0]["code"] == 0


def shape_of(value):
    if isinstance(value, list):
        return [shape_of(member) for member in value]
    kept = ("sessionId", "syncType", "toolId", "ok")
    return {
        key: shape_of(member) if key.endswith("List") else member
        for key, member in value.items()
        if key in kept or key.endswith("List")
    }


async def test_gbz185_sdk_clients_work_unmodified():
    service = Service()

    @service.tool(id="Aabbcc001", version="1.0")
    def add_schedule(date: str) -> dict:
        if date == "boom":
            raise ToolError("boom")
        return {"eventId": "e1"}

    traffic = json_lines("gbz185-sdk-traffic.jsonl")
    async with serving(service) as url:
        answers = [(await http(f"{url}/gbz185", line["request"])).json for line in traffic]
    # The rest differ on purpose: we validate, over-report updates, and list one version of an id.
    for index in (0, 1, 2, 3, 5, 7, 11):
        assert shape_of(answers[index]) == shape_of(traffic[index]["response"])
    assert all(
        answer.keys() >= line["response"].keys() for answer, line in zip(answers, traffic, strict=True)
    )
    done, _, failed = answers[5]["toolResultList"]
    assert (done["statusCode"], done["toolOutputParam"]) == (0, {"eventId": "e1"})
    assert (failed["statusCode"], failed["error"]) == (50001, "boom")
    assert [entry["ok"] for entry in answers[6]["toolResultList"]] == [False, True]
    assert [entry["toolId"] for entry in answers[4]["toolUpdateList"]] == ["Aabbcc001"]
