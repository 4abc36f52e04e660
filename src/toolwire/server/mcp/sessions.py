"""Sessions of handshake clients over HTTP.

All that a session is stands in its id. So it works on every process and after a restart, and one that is abandoned
holds nothing. The id is no credential: each request is admitted by itself.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from toolwire.core import messages
from toolwire.core.call import new_id
from toolwire.core.caller import Caller
from toolwire.core.values import digest
from toolwire.server.http import HttpFailure

_REMEMBERED_ENDINGS = 4096


def open_session(caller: Caller, tools: bytes) -> str:
    return _owned(f"{new_id()}-{_fingerprint(tools)}", caller)


def opened_with(session_id: str, tools: bytes) -> bool:
    """Whether the caller's tools are as they were at the handshake."""
    return session_id.split("-")[1:2] == [_fingerprint(tools)]


def _fingerprint(tools: bytes) -> str:
    return hashlib.sha256(tools).hexdigest()[:12]


def _owned(stem: str, caller: Caller) -> str:
    return f"{stem}-{digest((stem, caller.name))[:16]}"


class Sessions:
    """What this process is doing for each session just now."""

    def __init__(self) -> None:
        self._running: dict[str, dict[anyio.CancelScope, object]] = {}
        self._ended: dict[str, None] = {}

    def check(self, session_id: str, caller: Caller) -> None:
        is_own = len(session_id) <= 100 and session_id == _owned(session_id.rpartition("-")[0], caller)
        if not is_own or session_id in self._ended:
            raise HttpFailure(404, messages.text("mcp.no_session"))

    @contextmanager
    def cancellable(self, session_id: str, request_id: object) -> Iterator[None]:
        """The block is left early, and quietly, if the request is cancelled or the session ended."""
        running = self._running.setdefault(session_id, {})
        with anyio.CancelScope() as scope:
            running[scope] = request_id
            try:
                yield
            finally:
                del running[scope]
                if not running:
                    del self._running[session_id]

    def cancel(self, session_id: str, request_id: object) -> bool:
        """Returns whether this process is serving that request."""
        scopes = [
            scope for scope, its_id in self._running.get(session_id, {}).items() if its_id == request_id
        ]
        for scope in scopes:
            scope.cancel()
        return bool(scopes)

    def end(self, session_id: str) -> None:
        self._ended[session_id] = None
        if len(self._ended) > _REMEMBERED_ENDINGS:
            del self._ended[next(iter(self._ended))]
        for scope in self._running.get(session_id, {}):
            scope.cancel()
