"""HTTP as everyday clients send it, and the bounds on what a connection may hold."""

import asyncio
import contextlib
import json
import resource
import socket
import ssl

import pytest
import trustme
import uvicorn

from tests.support import app_of, echo_tool, eventually, http, item, key_for, served, service_of, serving
from toolwire import Limits, Tool
from toolwire.server.run import Server, listen, url_of

BODY = json.dumps({"sessionId": "s", "toolInvokeList": [item("echo", {"城": "北京"})]}).encode()
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAAAAIAAAAB\r\n"
SIZED, CHUNKED = b"Content-Length: %d\r\n" % len(BODY), b"Transfer-Encoding: chunked\r\n"
IN_CHUNKS = [b"9\r\n" + BODY[:9] + b"\r\n", b"%x\r\n%b\r\n" % (len(BODY) - 9, BODY[9:]), b"0\r\n\r\n"]
PAGE = "https://app.example"


def head(*lines, start=b"POST /gbz185"):
    return b"%b HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n%b\r\n" % (
        start,
        b"".join(lines),
    )


class Peer:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def send(self, *pieces):
        for piece in pieces:
            self.writer.write(piece)
            await asyncio.sleep(0.01)

    async def answer(self):
        async with asyncio.timeout(10):
            status, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = dict(line.split(": ", 1) for line in lines)
            return int(status.split()[1]), await self.reader.readexactly(
                int(headers.get("content-length", 0))
            )


@contextlib.asynccontextmanager
async def connected(url):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
    try:
        yield Peer(reader, writer)
    finally:
        writer.transport.abort()


@pytest.fixture
async def url():
    async with serving(service_of(echo_tool(effect="read")), allowed_origins=[PAGE]) as url:
        yield url


@pytest.fixture
def impatient(monkeypatch):
    for name in ("connection.STALL_SECONDS", "bodies.STALL_SECONDS", "connection._STOPPING_SECONDS"):
        monkeypatch.setattr(f"toolwire.server.{name}", 0.3)
    monkeypatch.setattr("toolwire.server.connection._CHECK_SECONDS", 0.05)


@pytest.mark.parametrize("offer", [b"", H2C], ids=["plain", "h2c"])
@pytest.mark.parametrize(
    ("framing", "pieces", "is_at_once"),
    [
        (SIZED, [BODY], True),
        (SIZED, [BODY[:9], BODY[9:]], False),
        (CHUNKED, IN_CHUNKS, True),
        (CHUNKED, IN_CHUNKS, False),
    ],
    ids=["at once", "late", "chunks at once", "chunks late"],
)
async def test_a_body_arrives_however_it_is_sent_and_the_connection_goes_on(
    url, offer, framing, pieces, is_at_once
):
    request = [head(offer, framing), *pieces]
    async with connected(url) as peer:
        await peer.send(
            *([b"".join(request) * 2] if is_at_once else request * 2), head(offer, start=b"GET /healthz")
        )
        answers = [await peer.answer() for _ in range(3)]
    assert [(status, "北京".encode() in body) for status, body in answers] == [
        (200, True),
        (200, True),
        (200, False),
    ]


@pytest.mark.parametrize("offer", [b"", H2C], ids=["plain", "h2c"])
async def test_a_client_that_expects_100_is_told_to_continue_or_is_refused_before_it_sends(url, offer):
    async with connected(url) as peer:
        await peer.send(head(offer, SIZED, b"Expect: 100-continue\r\n"))
        assert (await peer.answer())[0] == 100
        await peer.send(BODY)
        assert (await peer.answer())[0] == 200
        await peer.send(head(offer, b"Content-Length: 99999999\r\nExpect: 100-Continue\r\n"))
        assert (await peer.answer())[0] == 413
        assert await peer.reader.read() == b""


async def test_a_client_that_sends_its_whole_body_before_it_reads_gets_its_refusal(url):
    async with connected(url) as peer:
        await peer.send(head(b"Content-Length: 17000000\r\nConnection: close\r\n"), b" " * 17_000_000)
        await peer.writer.drain()
        assert (await peer.answer())[0] == 413
        assert await peer.reader.read() == b""


async def test_a_trailer_is_no_header(url):
    async with connected(url) as peer:
        await peer.send(
            head(CHUNKED) + b"".join(IN_CHUNKS[:2]) + b"0\r\nOrigin: https://other.example\r\n\r\n"
        )
        assert (await peer.answer())[0] == 200


@pytest.mark.parametrize(
    "path", ["/healthz", "/readyz", "/function-call/tools", "/gbz185/updates", "/console"]
)
async def test_head_is_get_without_the_body(url, path):
    async with connected(url) as peer:
        await peer.send(head(start=f"HEAD {path}".encode()), head(SIZED), BODY)
        assert (await peer.reader.readuntil(b"\r\n\r\n")).split()[1] in (b"200", b"303", b"401")
        assert (await peer.answer())[0] == 200


@pytest.mark.parametrize("path", ["/gbz185", "/function-call/invoke", "/mcp"])
async def test_a_page_of_an_allowed_origin_passes_the_preflight_and_can_read_even_a_refusal(path):
    service = service_of()
    key_for(service, "someone")
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    async with serving(service, allowed_origins=[PAGE]) as url:
        allowed, other = [
            await http(url + path, method="OPTIONS", headers=asking | {"Origin": origin})
            for origin in (PAGE, "https://other.example")
        ]
        refused = await http(url + path, {}, headers={"Origin": PAGE})
    assert (allowed.status, allowed.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
    assert "POST" in allowed.headers["Access-Control-Allow-Methods"]
    assert "mcp-session-id" in refused.headers["Access-Control-Expose-Headers"]
    origins = [answer.headers.get("Access-Control-Allow-Origin") for answer in (allowed, refused, other)]
    assert (origins, refused.status, other.status) == ([PAGE, PAGE, None], 401, 403)


async def test_a_mounted_app_names_the_cure_when_its_host_drops_a_body():
    config = uvicorn.Config(app_of(service_of()), http="httptools", ws="none", log_config=None)
    with listen("127.0.0.1", 0) as listener:
        serving_task = asyncio.create_task((host := uvicorn.Server(config)).serve([listener]))
        async with connected(url_of(listener)) as peer:
            await peer.send(head(H2C, SIZED) + BODY)
            status, body = await peer.answer()
        host.should_exit = True
        await serving_task
    assert (status, b"--http h11" in body) == (400, True)


@pytest.mark.parametrize(
    ("pieces", "status", "cause"),
    [
        ([head(b"X: " + b"a" * 70_000 + b"\r\n")], 431, "65536"),
        ([head(b"X: a\r\n" * 12_000)], 431, "65536"),
        ([b"GET /" + b"a" * 40_000, b"a" * 40_000], 431, "65536"),
        ([head(CHUNKED), b"0\r\nX: " + b"a" * 70_000], 431, "65536"),
        ([b"GET /healthz HTTP/1.1\r\nHost"], 408, "0.3 s"),
        ([head(SIZED)], 408, "0.3 s"),
        ([head(SIZED), BODY[:9]], 408, "0.3 s"),
        ([b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"], 400, "HTTP/1.1"),
        ([head(SIZED, CHUNKED)], 400, "HTTP/1.1"),
        ([head(b"Transfer-Encoding: gzip, chunked\r\n")], 501, "chunked"),
        ([head(b"Host: other\r\n")], 400, "Host"),
        ([head(SIZED, start=b"CONNECT /gbz185") + BODY], 400, "CONNECT"),
        ([head(b"Content-Length: %b99999999\r\n" % (b"0" * 5000))], 413, "16777216"),
    ],
    ids=[
        "header",
        "headers",
        "target",
        "trailer",
        "head",
        "no body",
        "half a body",
        "HTTP/2",
        "two lengths",
        "gzip",
        "two hosts",
        "CONNECT",
        "zeros",
    ],
)
async def test_a_request_past_a_bound_gets_a_refusal_that_names_it(impatient, url, pieces, status, cause):
    async with connected(url) as peer:
        await peer.send(*pieces)
        answered, body = await peer.answer()
    assert (answered, cause in json.loads(body)["message"]) == (status, True)


async def test_a_large_token_and_a_slow_but_steady_body_pass(impatient, url):
    async with connected(url) as peer:
        await peer.send(head(SIZED, b"Cookie: " + b"a" * 60_000 + b"\r\n"), *(bytes([byte]) for byte in BODY))
        assert (await peer.answer())[0] == 200


async def test_a_half_sent_request_does_not_hold_up_a_stop(monkeypatch):
    monkeypatch.setattr("toolwire.server.connection._STOPPING_SECONDS", 0.1)
    async with contextlib.AsyncExitStack() as stack:
        async with asyncio.timeout(10), serving(service_of()) as url:
            peer = await stack.enter_async_context(connected(url))
            await peer.send(head(SIZED), BODY[:9])
        assert (await peer.answer())[0] == 503


@pytest.mark.parametrize("bound", ["STALL_SECONDS", "UNSENT_BYTES"])
async def test_readers_that_stall_are_dropped(monkeypatch, bound):
    monkeypatch.setattr("toolwire.server.connection._CHECK_SECONDS", 0.05)
    monkeypatch.setattr(f"toolwire.server.connection.{bound}", 0.2)

    async def large(arguments, ctx):
        return "x" * 15_000_000

    async with serving(service_of(Tool(name="echo", effect="read", handler=large))) as url:
        address = ("127.0.0.1", int(url.rpartition(":")[2]))
        with socket.create_connection(address) as stalled, socket.create_connection(address) as later:
            for peer in (stalled, later):
                peer.sendall(head(SIZED) + BODY)
                await asyncio.to_thread(peer.recv, 1)
            await asyncio.sleep(0.5)
            stalled.settimeout(10)
            with stalled.makefile("rb") as rest, contextlib.suppress(ConnectionResetError):
                assert len(await asyncio.to_thread(rest.read)) < 15_000_000


async def test_the_bodies_that_one_caller_has_under_way_are_bounded_for_that_caller_alone():
    service = service_of(echo_tool(effect="read"), limits=Limits(caller_bytes=150_000))
    own, other = (key_for(service, name) for name in ("own", "other"))
    large = BODY + b" " * 100_000

    async def has_status(status, body=large, key=own):
        return (await http(f"{url}/gbz185", body, key=key)).status == status

    async with serving(service) as url:
        async with connected(url) as peer:
            await peer.send(
                head(b"Content-Length: 200000\r\nAuthorization: Bearer %b\r\n" % own.encode()), large
            )
            await eventually(lambda: has_status(503))
            assert "caller_bytes" in (await http(f"{url}/gbz185", large, key=own)).json["message"]
            assert (await has_status(200, BODY), await has_status(200, key=other)) == (True, True)
        await eventually(lambda: has_status(200))
        assert await has_status(200)


@pytest.mark.parametrize("path", ["/gbz185", "/function-call/invoke", "/mcp"])
async def test_values_are_counted_before_a_body_is_parsed_and_text_is_one_value(path):
    async with serving(service_of(limits=Limits(body_values=1000))) as url:
        for value, is_refused in (
            ([0] * 1100, True),
            ([[]] * 300, True),
            ('\\",[{' * 2000, False),
            (["\\"] * 1100, True),
            ([int("12" * 1500)], True),
            ([int("12" * 400)] * 9, False),
            ("12" * 5000, False),
        ):
            answer = await http(url + path, {"padding": value})
            assert (b"body_values" in answer.body, answer.status == 413) == (is_refused, is_refused)


async def test_serve_takes_more_connections_than_the_soft_limit_on_open_files():
    def lower_the_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    with served(
        "toolwire.examples.weather:service", "--store", ":memory:", preexec_fn=lower_the_limit
    ) as process:
        async with contextlib.AsyncExitStack() as stack:
            peers = [await stack.enter_async_context(connected(process.url)) for _ in range(80)]
            await peers[-1].send(head(start=b"GET /healthz"))
            assert (await peers[-1].answer())[0] == 200


@pytest.mark.parametrize("leaves", ["with a request behind it", "amid the answer"])
async def test_a_write_whose_answer_never_left_is_abandoned(leaves):
    runs, gate = [], asyncio.Event()

    async def write(arguments, ctx):
        runs.append(1)
        await gate.wait()
        return "x" * 15_000_000

    async with serving(service := service_of(Tool(name="echo", handler=write))) as url:
        async with connected(url) as peer:
            await peer.send(head(SIZED) + BODY + head(start=b"GET /healthz"))
            await eventually(lambda: runs)
            if leaves == "amid the answer":
                gate.set()
                await peer.reader.read(1)
        abandoned = "SELECT 1 FROM toolwire_claims WHERE identity IS NOT NULL AND waiter_process IS NULL"
        await eventually(lambda: service.store.database.query(abandoned), seconds=5)
        gate.set()
        assert ((await http(f"{url}/gbz185", BODY)).json["toolResultList"][0]["replayed"], runs) == (
            True,
            [1],
        )


async def test_a_flood_of_pipelined_requests_is_answered_up_to_the_bound(url):
    async with connected(url) as peer:
        await peer.send(head(start=b"GET /healthz") * 100)
        assert (await peer.reader.read()).count(b"200 OK") == 64


async def test_a_reader_that_stalls_behind_tls_is_dropped_too(impatient, tmp_path):
    async def large(arguments, ctx):
        return "x" * 15_000_000

    authority, pem, trusting = trustme.CA(), str(tmp_path / "server.pem"), ssl.create_default_context()
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trusting)
    server = Server(app_of(service_of(Tool(name="echo", effect="read", handler=large))), pem)
    with listen("127.0.0.1", 0) as listener:
        serving_task = asyncio.create_task(server.serve([listener]))
        _, writer = await asyncio.open_connection(
            *listener.getsockname(), ssl=trusting, server_hostname="localhost"
        )
        try:
            writer.write(head(SIZED) + BODY)
            await eventually(lambda: server.server_state.connections)
            await eventually(lambda: not server.server_state.connections, seconds=10)
        finally:
            writer.transport.abort()
            server.stop()
            await serving_task
