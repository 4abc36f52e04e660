"""The connection to an API: one attempt a call, with credentials for its own origin only."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import aiohttp
import yarl

from toolwire.client.http import Answer, exchange, open_session, trust
from toolwire.core.context import Context
from toolwire.core.errors import Failure, failure
from toolwire.core.limits import MIB, Limits
from toolwire.core.tracing import trace_fields
from toolwire.core.values import Json, JsonObject
from toolwire.sources.openapi.answers import failure_of, result_of
from toolwire.sources.openapi.credentials import Credentials
from toolwire.sources.openapi.plan import Plan
from toolwire.sources.openapi.requests import Request, build

_MAX_REDIRECTS = 5
_DOCUMENT_SECONDS, _DOCUMENT_BYTES = 60.0, 128 * MIB


class Route(NamedTuple):
    plan: Plan
    server: yarl.URL
    home: yarl.URL
    """The API's own server. An operation may name another."""
    is_write: bool


class Backend:
    def __init__(self, credentials: Credentials, ca: str | None, limits: Limits) -> None:
        self._credentials = credentials
        self._ca = ca
        self._limits = limits
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with open_session({}, trust(self._ca)) as self._session:
            yield

    async def fetch(self, url: yarl.URL, home: yarl.URL | None) -> tuple[yarl.URL, Answer]:
        """A document, and where its redirects ended. Raises `Failure`."""
        for _ in range(_MAX_REDIRECTS):
            request = Request("GET", url.raw_path, url.raw_query_string, {})
            answer = await self._send(request, url, home, _DOCUMENT_SECONDS, _DOCUMENT_BYTES)
            if (target := _redirect(answer, url)) is None:
                break
            url = target
        return url, answer

    async def call(self, route: Route, arguments: JsonObject, ctx: Context) -> Json:
        request = build(route.plan, arguments, self._credentials.supplied)
        request = request._replace(path=route.server.raw_path.rstrip("/") + request.path)
        if ctx.idempotency_key is not None and "idempotency-key" not in map(str.lower, request.headers):
            request.headers["Idempotency-Key"] = ctx.idempotency_key
        if {"traceparent", "tracestate"}.isdisjoint(map(str.lower, request.headers)):
            request.headers.update(trace_fields())
        answer = await self._follow(request, route, ctx)
        if answer.status == 303 and request.method not in ("GET", "HEAD"):
            return await self._see_other(answer, request, route, ctx)
        if answer.status < 300 or answer.status == 304:
            return result_of(answer)
        raise failure_of(answer, route.plan, scrub=self._credentials.scrub)

    async def _follow(self, request: Request, route: Route, ctx: Context) -> Answer:
        """Within the origin, and only where a redirect says that nothing was done: 307, 308, or any to a read."""
        for _ in range(_MAX_REDIRECTS):
            # The service keeps the deadline, and lets a write run on so that its late result is recorded.
            seconds = ctx.remaining + self._limits.write_grace
            answer = await self._send(request, route.server, route.home, seconds, self._limits.result_bytes)
            onward = _redirected(request, answer, route.server)
            if onward is None or not (answer.status in (307, 308) or request.method in ("GET", "HEAD")):
                break
            request = onward
        return answer

    async def _see_other(self, answer: Answer, request: Request, route: Route, ctx: Context) -> Json:
        """The write is done, so trouble in fetching its result must not look like its failure."""
        reading = request._replace(
            method="GET", headers={"Accept": route.plan.accept} | trace_fields(), body=None
        )
        if onward := _redirected(reading, answer, route.server):
            with suppress(Failure):
                if (found := await self._follow(onward, route, ctx)).status < 300:
                    return result_of(found)
        return {"location": self._credentials.scrub(answer.headers.get("Location", ""))}

    async def _send(
        self, request: Request, server: yarl.URL, home: yarl.URL | None, seconds: float, max_bytes: int
    ) -> Answer:
        if self._session is None or self._session.closed:
            raise failure("unreachable", "The API's source is not running.")
        query, headers = request.query, request.headers
        if home is not None and _same_origin(server, home):
            query, headers = self._credentials.query(query), self._credentials.headers(headers)
            server = server.with_user(None) if "authorization" in headers else server
        url = _address(server, request.path, query)
        options = {"headers": headers, "data": request.body, "skip_auto_headers": ["Content-Type"]}
        return await exchange(
            self._session, request.method, url, seconds, max_bytes, middlewares=[_once], **options
        )


async def _once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp resends a GET, PUT or DELETE after these two errors, but not after their base class."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError from error


def _address(server: yarl.URL, path: str, query: str) -> yarl.URL:
    return yarl.URL.build(
        scheme=server.scheme, authority=server.raw_authority, path=path, query_string=query, encoded=True
    )


def _same_origin(one: yarl.URL, other: yarl.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def _redirect(answer: Answer, url: yarl.URL) -> yarl.URL | None:
    if answer.status not in (301, 302, 303, 307, 308) or "Location" not in answer.headers:
        return None
    try:
        target = url.join(yarl.URL(answer.headers["Location"]))
    except ValueError:
        return None
    return target if target.scheme in ("http", "https") and target.host else None


def _redirected(request: Request, answer: Answer, server: yarl.URL) -> Request | None:
    target = _redirect(answer, _address(server, request.path, request.query))
    if target is None or not _same_origin(target, server):
        return None
    return request._replace(path=target.raw_path, query=target.raw_query_string)
