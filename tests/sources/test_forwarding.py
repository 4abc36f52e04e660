"""What a gateway sends to a backend, how often, and how exactly it passes the answer on."""

import asyncio
import json
import sys

import pytest
from aiohttp import web

from tests.sources.backends import (
    REMOTE_KINDS,
    api,
    backend,
    document,
    gateway,
    gbz185_service,
    holding,
    mcp_server,
)
from tests.support import eventually, exactly, mock, write

NUMBERS = {"type": "object", "properties": {"n": {"type": "array", "items": {"type": "number"}}}}
LIST = {"type": "array", "items": {"type": "integer"}}


@pytest.mark.parametrize(
    ("method", "fault", "setting", "sent"),
    [
        *((method, 500, "", 1) for method in ("get", "put", "delete")),
        ("get", 502, "", 1),
        ("get", "cut", "", 1),
        ("delete", "dropped", "", 1),
        ("get", "dropped", "", 2),
        ("get", 503, "", 2),
        ("get", 500, 'tools.say.effect = "read"', 2),
        ("put", "dropped", 'effect = "idempotent"', 2),
        ("post", 500, 'effect = "write"', 1),
        ("get", "dropped", 'tools.say.effect = "write"', 1),
    ],
)
async def test_a_method_alone_permits_no_resend_once_the_api_may_have_acted(
    tmp_path, method, fault, setting, sent
):
    seen = []

    async def answer(request):
        seen.append(request.method)
        if isinstance(fault, int):
            return web.Response(status=fault)
        if fault == "cut":
            request.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{")
            await asyncio.sleep(0.05)
        request.transport.abort()
        return web.Response()

    async with api(tmp_path, document(method=method), answer, setting) as it:
        error = (await it.call()).error
    assert (len(seen), error.executed, error.retryable) == (sent, "unknown", sent > 1)


@pytest.mark.parametrize("kind", ["mcp", "gbz185"])
@pytest.mark.parametrize(
    ("setting", "sent"), [("", 2), ('effect = "write"', 1), ('tools.say.effect = "write"', 1)]
)
async def test_a_read_that_the_file_makes_a_write_is_not_resent(tmp_path, kind, setting, sent):
    seen = []

    async def lose(request, arguments):
        seen.append(arguments)
        request.transport.abort()
        return '"content": []'

    handler = mcp_server(lose, {"annotations": {"readOnlyHint": True}})
    handler = handler if kind == "mcp" else gbz185_service(lose, {"effect": "read"})
    async with mock(handler) as url, gateway(tmp_path, f'{kind} = "{url}"\n{setting}') as it:
        error = (await it.call()).error
    assert (len(seen), error.executed, error.retryable) == (sent, "unknown", sent > 1)


async def test_a_writes_connection_outlasts_its_grace(tmp_path):
    connected = []

    async def answer(request):
        await asyncio.sleep(0.6)
        connected.append(request.transport is not None and not request.transport.is_closing())
        return web.json_response({})

    async with api(tmp_path, document(), answer, "timeout = 0.2\n[limits]\nwrite_grace = 0.1") as it:
        assert (await it.call()).error.reason == "deadline"
        assert await eventually(lambda: connected) == [True]


async def test_a_write_survives_the_end_of_an_upstreams_update_stream(tmp_path):
    arrived = asyncio.Event()

    async def pay(request, arguments):
        arrived.set()
        await asyncio.sleep(0.2)
        return '"code": 0, "paid": true'

    async def handle(request):
        if request.method != "GET":
            return await gbz185_service(pay)(request)
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        await arrived.wait()
        return stream

    async with mock(handle) as url, gateway(tmp_path, f'gbz185 = "{url}"') as it:
        assert (await it.call()).unwrap() == {"paid": True}


@pytest.mark.parametrize("kind", REMOTE_KINDS)
async def test_no_digit_of_an_answer_is_lost(tmp_path, kind):
    long = ["1.234567890123456789", "12345678901234567.89", "123456789012345.59", "1E-400"]
    usual = ["0.1", "2.50", "0.30000000000000004", "0.10000000000000001", "12345678901234567890123"]
    async with backend(tmp_path, kind, 'output = "strict"', NUMBERS) as it:
        result = await it.say(f'{{"n": [{", ".join(long + usual)}]}}')
        assert exactly(result.unwrap()) == exactly({"n": [*long, *map(json.loads, usual)]})
        assert (await it.say(f'{{"n": [{long[0]}, "text"]}}')).error.reason == "invalid_output"


async def test_no_digit_from_a_child_process_is_lost(tmp_path):
    server = """
        import json, sys
        RESULT = '''{"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"},
            "tools": [{"name": "say", "inputSchema": {"type": "object"}}],
            "content": [], "structuredContent": {"n": 1.234567890123456789}}'''.replace("\\n", "")
        for asked in map(json.loads, sys.stdin):
            if "id" in asked:
                is_new = asked["method"] == "server/discover"
                answer = '"error": {"code": -32601, "message": ""}' if is_new else f'"result": {RESULT}'
                print(f'{{"jsonrpc": "2.0", "id": {asked["id"]}, {answer}}}', flush=True)
    """
    command = [sys.executable, "-S", str(write(tmp_path / "server.py", server))]
    async with gateway(tmp_path, f"mcp = {json.dumps(command)}") as it:
        assert (await it.call()).unwrap() == {"n": "1.234567890123456789"}


def ids_in(place, **more):
    return {"parameters": [{"name": "ids", "in": place, "schema": LIST | {"nullable": True}, **more}]}


def ids_in_body(media_type):
    schema = {"type": "object", "properties": {"ids": LIST}, "required": ["ids"]}
    return {"requestBody": holding(schema, media_type) | {"required": True}}


@pytest.mark.parametrize(
    ("method", "operation", "value", "is_sent"),
    [
        ("get", ids_in("query", required=True), [], False),
        ("get", ids_in("query", required=True), None, False),
        ("get", ids_in("query", required=True, explode=False), [], False),
        ("get", ids_in("header", required=True), [], False),
        ("delete", ids_in("query"), [], False),
        ("post", ids_in_body("application/x-www-form-urlencoded"), [], False),
        ("post", ids_in_body("application/json"), [], True),
        ("get", ids_in("query"), [], True),
        ("delete", ids_in("query", required=True), [0], True),
    ],
)
async def test_an_empty_list_never_removes_a_filter(tmp_path, method, operation, value, is_sent):
    async def answer(request):
        return web.json_response({})

    async with api(tmp_path, document(method=method, **operation), answer) as it:
        result = await it.call({"ids": value})
    assert result.success if is_sent else (result.error.error_field, result.error.executed) == ("ids", "no")
