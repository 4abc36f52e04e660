"""`/admin`: rollouts, unknown outcomes and source health, for scripts that cannot reach the store.

It takes a bearer key and never the console's cookie, so no web page can drive it.
"""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from toolwire.core.caller import Caller
from toolwire.core.errors import ConfigError, failure
from toolwire.core.values import Json, encode, shorten
from toolwire.server.authenticator import Authenticator
from toolwire.server.console import releases, unknowns
from toolwire.server.console.threads import off_loop
from toolwire.server.http import HttpFailure, Receive, Scope, Send, read_json_body, respond, route_path
from toolwire.service.service import Service
from toolwire.store.counters import HOUR
from toolwire.store.database import Unavailable

Body = TypeVar("Body")

_SOURCE_FIELDS = ("name", "kind", "state", "since", "cause", "tools", "skipped", "restarts")


async def serve(
    service: Service, authenticator: Authenticator, scope: Scope, receive: Receive, send: Send
) -> None:
    """Raises `Failure`."""
    headers, method, path = dict(scope["headers"]), scope["method"], route_path(scope).removesuffix("/")
    operator = await authenticator.authenticate_operator(scope, headers)
    if path not in _READS:
        raise HttpFailure(404, f"There is no route {shorten(path, 100)!r}. The routes: {', '.join(_READS)}.")
    try:
        if method == "GET":
            answer = await off_loop(_READS[path], service)
        elif method == "POST" and path in _CHANGES:
            body = await read_json_body(headers, receive, service.limits.body_bytes)
            answer = await off_loop(_CHANGES[path], service, body, operator)
        else:
            allowed = "GET, POST" if path in _CHANGES else "GET"
            raise HttpFailure(405, f"{path} takes {allowed}.", (b"allow", allowed.encode()))
    except ConfigError as mistake:
        raise failure("malformed_request", str(mistake)) from None
    except Unavailable as error:
        raise failure("store_unavailable", f"The store cannot be reached: {error}", retry_after=1.0) from None
    await respond(send, encode(answer), 200, (b"cache-control", b"no-store"))


def _rollouts(service: Service) -> Json:
    store = service.store
    store.settings.load()
    return [row for release in store.rollouts.all() for row in release.rows(store.statistics, HOUR)]


def _change_rollout(service: Service, body: bytes, operator: Caller) -> Json:
    store = service.store
    return releases.carry_out(store, _read(body, releases.Order), operator).rows(store.statistics, HOUR)


def _settle(service: Service, body: bytes, operator: Caller) -> Json:
    unknowns.settle(service, _read(body, unknowns.Verdict), operator)
    return {}


def _sources(service: Service) -> Json:
    return [{name: getattr(source, name) for name in _SOURCE_FIELDS} for source in service.sources]


def _read(body: bytes, shape: type[Body]) -> Body:
    try:
        return msgspec.json.decode(body, type=shape)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"The body cannot be read: {shorten(str(error), 200)}") from None


_READS: dict[str, Callable[[Service], Json]] = {
    "/admin/rollouts": _rollouts,
    "/admin/unknowns": lambda service: service.store.unknowns.all(),
    "/admin/sources": _sources,
}
_CHANGES: dict[str, Callable[[Service, bytes, Caller], Json]] = {
    "/admin/rollouts": _change_rollout,
    "/admin/unknowns": _settle,
}
