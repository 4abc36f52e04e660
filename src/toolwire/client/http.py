"""The HTTP client and Server-Sent Events reader. Each network error says whether the request may have arrived."""

import asyncio
import codecs
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import Any, NamedTuple

import aiohttp
import yarl

from toolwire.core import messages
from toolwire.core.errors import ConfigError, Failure, failure
from toolwire.core.values import Json, check_depth, decode, shorten
from toolwire.wire.gbz_access import ROUTE, UPDATES

CONNECT_SECONDS = 5.0

MAX_ANSWER_DEPTH = 250

_STREAM_OPEN_SECONDS = 2.0
_MAX_CONNECTIONS = 1024
# Below uvicorn's and Node's five seconds, so that a write is not sent into a socket that is closing.
_KEEP_ALIVE_SECONDS = 4.0


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class AbortingResponse(aiohttp.ClientResponse):
    """Drops its connection at once when it is given up on, so that the service learns that nobody waits.

    aiohttp would end TLS politely and wait for the peer, which nginx does not take for a disconnect.
    """

    def close(self) -> None:
        if self.connection is not None and self.connection.transport is not None:
            self.connection.transport.abort()
        super().close()


def parse_url(url: str) -> yarl.URL:
    try:
        parsed = yarl.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return parsed
    except ValueError:
        pass
    raise ConfigError(f"{url!r} is not a URL. Write it as http://HOST:PORT or https://HOST/PATH.")


def shown(url: yarl.URL) -> str:
    """Without the parts that may hold a secret."""
    return str(url.with_user(None).with_query(None))


def below(url: yarl.URL, path: str) -> yarl.URL:
    return url.with_path(url.raw_path.rstrip("/") + path, encoded=True, keep_query=True)


def candidates(given: yarl.URL) -> list[tuple[yarl.URL, bool]]:
    """Where a service at `given` may answer, and whether in the envelope, the likeliest first."""
    urls = [given] if given.path.rstrip("/").endswith(ROUTE) else [below(given, ROUTE), given]
    return [(url, enveloped) for url in urls for enveloped in (False, True)]


def trust(ca: str | None) -> ssl.SSLContext | bool:
    """TLS settings that trust a private CA's PEM file, or else the system's."""
    try:
        return True if ca is None else ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise ConfigError(f"The CA file {ca} cannot be used: {error}") from None


def open_session(headers: Mapping[str, str], tls: ssl.SSLContext | bool) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=_MAX_CONNECTIONS, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=tls)
    return aiohttp.ClientSession(
        connector=connector,
        headers=headers,
        cookie_jar=aiohttp.DummyCookieJar(),
        response_class=AbortingResponse,
    )


async def exchange(
    session: aiohttp.ClientSession, method: str, url: yarl.URL, timeout: float, max_bytes: int, **request: Any
) -> Answer:
    """Raises `Failure`. Redirects are not followed: they would carry a write or a credential elsewhere."""
    # The connect limit ends first, so that a request that never left is reported as not run.
    limits = aiohttp.ClientTimeout(
        total=timeout, connect=timeout * 0.9, sock_connect=CONNECT_SECONDS, ceil_threshold=float("inf")
    )
    try:
        async with session.request(method, url, timeout=limits, allow_redirects=False, **request) as response:
            chunks, size = [], 0
            while chunk := await response.content.readany():
                chunks.append(chunk)
                size += len(chunk)
                if size > max_bytes:
                    message = messages.text("client.answer_too_large", url=shown(url), limit=max_bytes)
                    raise failure("invalid_output", message, executed="unknown")
            return Answer(response.status, response.headers, b"".join(chunks))
    except (aiohttp.ClientError, TimeoutError) as error:
        raise _translate(error, url, timeout) from error


def _translate(error: Exception, url: yarl.URL, timeout: float) -> Failure:
    where = shown(url)
    if isinstance(error, aiohttp.ClientSSLError):
        cause = (
            error.certificate_error if isinstance(error, aiohttp.ClientConnectorCertificateError) else error
        )
        message = messages.text("client.tls_failed", url=where, cause=cause)
        return failure("unreachable", message, transient=False)
    if isinstance(error, aiohttp.ClientConnectorError):
        return failure("unreachable", messages.text("client.cannot_connect", url=where, cause=error.strerror))
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return failure("unreachable", messages.text("client.connect_timeout", url=where))
    if isinstance(error, TimeoutError):
        return failure("deadline", messages.text("client.answer_timeout", url=where, seconds=timeout))
    message = messages.text("client.connection_lost", url=where, cause=type(error).__name__)
    return failure("connection_lost", message)


def retry_after(headers: Mapping[str, str]) -> float | None:
    seconds = headers.get("Retry-After", "")
    return float(seconds) if seconds.isascii() and seconds.isdigit() else None


def read_json(body: bytes) -> Json:
    """Parse an answer's body, which may start with a byte order mark. Raises `ValueError` or `RecursionError`."""
    message = decode(body.removeprefix(codecs.BOM_UTF8))
    check_depth((message,), MAX_ANSWER_DEPTH, source=body)
    return message


def excerpt(body: bytes, length: int) -> str:
    """The start of a body as one line, for an error message."""
    return shorten(" ".join(body[:1000].decode("utf-8-sig", "replace").split()), length)


async def open_updates(
    session: aiohttp.ClientSession, endpoint: yarl.URL, max_silence: float | None = None
) -> aiohttp.ClientResponse | None:
    """Open the update stream of the service at `endpoint`. `None` if it has none, or cannot be reached."""
    try:
        async with asyncio.timeout(_STREAM_OPEN_SECONDS):
            response = await session.get(
                below(endpoint, UPDATES),
                headers={"Accept": "text/event-stream"},
                timeout=aiohttp.ClientTimeout(sock_read=max_silence),
                allow_redirects=False,
            )
    except (aiohttp.ClientError, TimeoutError):
        return None
    if response.status == 200 and response.content_type == "text/event-stream":
        return response
    response.release()
    return None


async def read_events(stream: aiohttp.ClientResponse, max_bytes: int) -> AsyncIterator[bytes]:
    """The data of each event. One notice may name every tool, so lines are far longer than aiohttp's limit."""
    unfinished = bytearray()
    data = bytearray()
    async for chunk in stream.content.iter_any():
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            line = bytes(unfinished + ending).removesuffix(b"\r")
            unfinished.clear()
            if line.startswith(b"data:"):
                data += line[5:] + b"\n"
            elif not line and data:
                yield bytes(data)
                data.clear()
        unfinished += rest
        if len(unfinished) + len(data) > max_bytes:
            return  # the follower reconnects and syncs in full
