"""An MCP server at a streamable HTTP endpoint."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import httpx2
from mcp import MCPError, SessionNotFoundError
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

from toolwire.client.budget import AnswerBudget
from toolwire.client.http import CONNECT_SECONDS, parse_url, retry_after, trust
from toolwire.client.proxies import Proxies, Proxy
from toolwire.core import messages
from toolwire.core.errors import ConfigError, Failure, failure
from toolwire.core.limits import Limits
from toolwire.sources.mcp.exchange import McpExchange, current
from toolwire.sources.mcp.http_body import BoundedBody
from toolwire.sources.mcp.source import McpSource
from toolwire.sources.redaction import Redactor
from toolwire.sources.source import SourceUnavailable

# Below uvicorn's and Node's five seconds, so that a write is not sent into a socket that is closing.
_POOL = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=4.0)
_FAREWELL = httpx2.Timeout(1.0)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_REFUSED_EVENT = "SSE stream failed: "  # the SDK has no type or code for it
_REFUSALS = {401: "forbidden", 403: "forbidden", 407: "unreachable", 413: "too_large", 429: "rate_limited"}
_CREDENTIALS = "Check the credentials in the source's headers"
_ENDPOINT = (
    "Check the URL's path, which is often /mcp. An endpoint of the old HTTP+SSE transport, often /sse, "
    "answers like this too, and is not supported"
)
_ADVICE = {401: _CREDENTIALS, 403: _CREDENTIALS, 404: _ENDPOINT, 405: _ENDPOINT}


class HttpSource(McpSource):
    handshake_seconds = 30.0

    def __init__(
        self,
        name: str,
        url: str,
        *,
        headers: Mapping[str, str],
        ca: str | None,
        limits: Limits,
        redactor: Redactor,
    ) -> None:
        super().__init__(name, limits, redactor)
        self._url = url
        self._origin = parse_url(url).origin()  # hosted servers put secrets in the path too
        self._headers = {header: value.strip() for header, value in headers.items()}
        self._ca = ca
        self._budget = AnswerBudget(limits.result_bytes)
        self._proxy: Proxy | None = None

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Transport]:
        try:
            tls, self._proxy = trust(self._ca), Proxies().choose(self._origin)
        except ConfigError as error:
            raise SourceUnavailable(str(error)) from None
        async with httpx2.AsyncClient(
            headers=httpx2.Headers({"Accept-Encoding": "identity", **self._headers}, encoding="utf-8"),
            verify=tls,
            trust_env=False,
            proxy=self._proxy and str(self._proxy.url),
            limits=_POOL,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            event_hooks={"request": [_bound_farewell], "response": [self._on_response]},
        ) as client:
            yield streamable_http_client(
                self._url,
                http_client=client,
                max_sse_event_size=self._intake.max_bytes,
                keep_open_on_network_error=True,
            )

    async def _on_response(self, response: httpx2.Response) -> None:
        exchange = McpExchange()
        if response.request.method == "POST" and (exchange := current.get(exchange)):
            exchange.status = response.status_code
            exchange.retry_after = retry_after(response.headers)
        is_listening = response.request.method == "GET" and response.is_success
        if is_listening:
            # Notices sent before this stream opened are lost, and its end is the first sign of a dead server.
            self._stale.set()
        on_close = self._stale.set if is_listening else lambda: None
        response.stream = BoundedBody(response, exchange, self._intake, self._budget, on_close)
        response.headers.pop("Content-Encoding", None)  # that body is unpacked already

    def _explain(self, error: Exception, exchange: McpExchange) -> str | None:
        where, cause, status = f"at {self._origin}", error.__cause__, exchange.status or 200
        where += f", through the proxy in {self._proxy.variable}," if self._proxy else ""
        if exchange.refusal is not None:
            return f"{where} cannot be used. {exchange.refusal.detail.error_msg.rstrip('.')}"
        if isinstance(error, SessionNotFoundError):
            return f"{where} has forgotten the session, as after a restart"
        if isinstance(cause, httpx2.RequestError):
            what = "cannot be reached" if isinstance(cause, _NEVER_SENT) else "broke off its answer"
            return f"{where} {what} ({self._redactor.line(_root_cause(cause))})"
        if status >= 300 and isinstance(error, MCPError):
            advice = _ADVICE.get(status) or self._redactor.line(error.message).rstrip(".")
            return f"{where} answered HTTP {status}. {advice}"
        return None

    def _refusal(self, error: MCPError, exchange: McpExchange) -> Failure | None:
        status = exchange.status or 200
        if exchange.refusal is not None:
            return exchange.refusal
        if error.message.startswith(_REFUSED_EVENT):  # on a resumed stream, which has no exchange
            return failure("invalid_output", error.message.removeprefix(_REFUSED_EVENT), executed="unknown")
        # Once there is a status the call has left, and it is the attempt to resume its stream that failed.
        if isinstance(error.__cause__, _NEVER_SENT) and exchange.status is None:
            return failure("unreachable", messages.text("source.mcp_unreachable", name=self._name))
        if status in _REFUSALS:
            message = messages.text("source.mcp_refused", status=status, name=self._name)
            return failure(_REFUSALS[status], message, retry_after=exchange.retry_after)
        # Servers answer an unknown session with 404, as they should, or with 400.
        is_about_call = error.code in (INVALID_PARAMS, METHOD_NOT_FOUND)
        is_forgotten = status == 400 and "session" in error.message.lower() and not is_about_call
        if isinstance(error, SessionNotFoundError) or is_forgotten:
            return failure("unreachable", messages.text("source.mcp_session_lost", name=self._name))
        return None


async def _bound_farewell(request: httpx2.Request) -> None:
    """Ending the session with a hung server must not hold up a restart or a shutdown."""
    if request.method == "DELETE":
        request.extensions["timeout"] = _FAREWELL.as_dict()


def _root_cause(error: BaseException) -> str:
    while not isinstance(error, ssl.SSLError) and (deeper := error.__cause__ or error.__context__):
        error = deeper
    return str(error) or type(error).__name__
