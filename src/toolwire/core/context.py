"""What a running tool may know of its call."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from toolwire.core.call import Request
from toolwire.core.caller import Caller


class Context:
    """Given to a handler, and to any function parameter of this type."""

    __slots__ = ("_deadline", "_request", "_thread_job", "caller", "request_id")

    def __init__(self, request: Request, caller: Caller, request_id: str, deadline: float) -> None:
        self.caller = caller
        self.request_id = request_id
        self._request = request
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
