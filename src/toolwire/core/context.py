"""What a running tool may know of its call."""

import time
from collections.abc import Awaitable, Generator, Mapping
from concurrent.futures import Future
from typing import Any, Protocol

from toolwire.core.call import Call, Request
from toolwire.core.caller import Caller
from toolwire.core.result import Result


class Held(Protocol):
    """The claim under which a call runs."""

    @property
    def is_keyed(self) -> bool: ...

    @property
    def upstream_store(self) -> str: ...

    @property
    def onward_key(self) -> str: ...


class Running(Protocol):
    """The call behind a context."""

    request: Request
    caller: Caller
    request_id: str

    @property
    def claim(self) -> Held | None: ...

    async def nest(self, call: Call) -> Result: ...


class _Done:
    def __await__(self) -> Generator[None]:
        yield from ()


class Context:
    """Given to a handler, and to any function parameter of this type."""

    __slots__ = ("_claim", "_deadline", "_nest", "_request", "_thread_job", "caller", "request_id")

    def __init__(self, running: Running, deadline: float) -> None:
        self.caller = running.caller
        self.request_id = running.request_id
        self._request = running.request
        self._claim = running.claim
        self._nest = running.nest
        self._deadline = deadline
        self._thread_job: Future[Any] | None = None

    @property
    def session_id(self) -> str:
        """The caller's word for its session. Never a credential."""
        return self._request.session_id

    @property
    def trace_id(self) -> str:
        return self._request.trace_id or self._request.session_id

    @property
    def context(self) -> Mapping[str, Any]:
        """The values that the caller's session sent along."""
        return self._request.context

    @property
    def remaining(self) -> float:
        """Seconds until the deadline, never below zero."""
        return max(0.0, self._deadline - time.monotonic())

    @property
    def idempotency_key(self) -> str | None:
        """For a write, a key to pass on to a backend: the same for each resend, and no other call's."""
        return None if self._claim is None else self._claim.onward_key

    async def call(
        self, tool: str, arguments: Mapping[str, Any] | None = None, *, version: str | None = None
    ) -> Result:
        """Call another tool of this service, under the same caller, trace and deadline."""
        return await self._nest(Call(tool, arguments or {}, version, self.remaining))

    def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> Awaitable[None]:
        """Tell an MCP client that asked for it how far the call is. Awaiting is optional, so a `def` tool can too."""
        if self._request.on_progress is not None:
            self._request.on_progress(progress, total, message)
        return _Done()
