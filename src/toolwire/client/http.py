"""One HTTP exchange, with each network error translated into whether the request may have arrived."""

import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple

import aiohttp
import yarl

from toolwire.core.errors import ConfigError, Failure, failure
from toolwire.wire.gbz_access import ROUTE

CONNECT_SECONDS = 5.0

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
                    message = f"The answer from {shown(url)} is larger than the limit of {max_bytes} bytes."
                    raise failure("invalid_output", message, executed="unknown")
            return Answer(response.status, response.headers, b"".join(chunks))
    except (aiohttp.ClientError, TimeoutError) as error:
        raise _translate(error, url, timeout) from error


def _translate(error: Exception, url: yarl.URL, timeout: float) -> Failure:
    if isinstance(error, aiohttp.ClientSSLError):
        cause = (
            error.certificate_error if isinstance(error, aiohttp.ClientConnectorCertificateError) else error
        )
        return failure("unreachable", f"TLS with {shown(url)} failed: {cause}", transient=False)
    if isinstance(error, aiohttp.ClientConnectorError):
        return failure(
            "unreachable", f"Cannot connect to {shown(url)}. Is the service running? ({error.strerror})"
        )
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return failure("unreachable", f"Cannot connect to {shown(url)}: it did not accept in time.")
    if isinstance(error, TimeoutError):
        return failure("deadline", f"{shown(url)} did not answer within {timeout:.3g} s.")
    return failure(
        "connection_lost", f"The connection to {shown(url)} broke before the answer ({type(error).__name__})."
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    seconds = headers.get("Retry-After", "")
    return float(seconds) if seconds.isascii() and seconds.isdigit() else None
