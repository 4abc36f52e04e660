"""The little of HTTP that the call routes need. They are plain ASGI: a framework would double their cost."""

import math
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, TypeAlias

from toolwire.core import messages
from toolwire.core.errors import Failure, failure
from toolwire.core.tracing import TraceParent, read_parent
from toolwire.core.values import shorten

Scope: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send: TypeAlias = Callable[[MutableMapping[str, Any]], Awaitable[None]]
Headers: TypeAlias = dict[bytes, bytes]

_STATUS = {
    "unauthenticated": 401,
    "forbidden": 403,
    "too_large": 413,
    "rate_limited": 429,
    "overloaded": 503,
    "store_unavailable": 503,
}


class HttpFailure(Failure):
    """A refusal whose status does not follow from its reason."""

    def __init__(self, status: int, message: str, *headers: tuple[bytes, bytes]) -> None:
        refusal = failure("malformed_request", message)
        super().__init__(refusal.code, refusal.detail)
        self.status = status
        self.headers = headers


class Disconnected(Exception):
    """The client left before its request was whole."""


def route_path(scope: Scope) -> str:
    """The path below the point where the app is mounted."""
    path: str = scope["path"]
    root = scope.get("root_path")
    return path[len(root) :] if root and path.startswith(f"{root}/") else path


def read_trace_headers(scope: Scope) -> TraceParent | None:
    def joined(wanted: bytes) -> str:
        return b",".join(value for name, value in scope["headers"] if name == wanted).decode("latin-1")

    return read_parent(joined(b"traceparent"), joined(b"tracestate"))


async def read_json_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    content_type = headers.get(b"content-type", b"")
    if content_type != b"application/json":
        _check_content_type(content_type)
    declared = headers.get(b"content-length", b"")
    size = int(declared) if declared.isdigit() else 0
    chunks, received = [], 0
    while max(size, received) <= limit:
        event = await receive()
        if event["type"] == "http.disconnect":
            raise Disconnected
        chunks.append(event.get("body", b""))
        received += len(chunks[-1])
        if not event.get("more_body") and received <= limit:
            return b"".join(chunks)
    raise failure("too_large", messages.text("http.body_too_large", limit=limit))


def _check_content_type(content_type: bytes) -> None:
    """A web page can post a form to any address unasked, but not JSON."""
    media_type = content_type.partition(b";")[0].strip().lower()
    if media_type != b"application/json" and not media_type.endswith(b"+json"):
        sent = shorten(content_type.decode("latin-1"), 80)
        raise HttpFailure(
            415, messages.text("http.content_type" if sent else "http.no_content_type", sent=sent)
        )


async def respond(
    send: Send,
    body: bytes,
    status: int = 200,
    *more: tuple[bytes, bytes],
    media_type: bytes = b"application/json",
) -> None:
    headers = [(b"content-type", media_type), (b"content-length", b"%d" % len(body)), *more]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def refuse(send: Send, refusal: Failure, body: bytes) -> None:
    if isinstance(refusal, HttpFailure):
        return await respond(send, body, refusal.status, *refusal.headers)
    status = _STATUS.get(refusal.detail.reason, 400)
    headers = [(b"www-authenticate", b"Bearer")] if status == 401 else []
    if refusal.detail.retry_after is not None:
        headers.append((b"retry-after", b"%d" % math.ceil(refusal.detail.retry_after)))
    return await respond(send, body, status, *headers)
