"""Carrying a tool's progress from any thread to its caller."""

import asyncio
import contextlib
import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias, TypeVar

logger = logging.getLogger("toolwire")

T = TypeVar("T")
Deliver: TypeAlias = Callable[[float, float | None, str | None], Awaitable[None]]

_BACKLOG = 1024


class Progress:
    """Keeps the order. When the client reads too slowly, the oldest reports give way to the newest."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._reports: deque[tuple[float, float | None, str | None]] = deque(maxlen=_BACKLOG)
        self._ready = asyncio.Event()
        self._wake_due = False

    def report(self, progress: float, total: float | None, message: str | None) -> None:
        """Never raises: a tool must not fail only for those callers who ask for progress."""
        try:
            text = None if message is None else str(message).encode(errors="backslashreplace").decode()
            self._reports.append((_finite(progress), None if total is None else _finite(total), text))
        except (TypeError, ValueError, OverflowError):
            logger.warning("Progress %r of %r is not sent: both must be finite numbers.", progress, total)
        if not self._wake_due:
            self._wake_due = True
            with contextlib.suppress(RuntimeError):  # a write has outlived the loop
                self._loop.call_soon_threadsafe(self._ready.set)

    async def during(self, work: Coroutine[Any, Any, T], deliver: Deliver) -> T:
        """The outcome of `work`, once the reports made before it are delivered."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._ready.set())
        try:
            finished = False
            while not finished:
                await self._ready.wait()
                self._ready.clear()
                self._wake_due, finished = False, task.done()
                for report in [self._reports.popleft() for _ in range(len(self._reports))]:
                    await deliver(*report)
            return task.result()
        finally:
            task.cancel()


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise ValueError(number)
    return number if type(number) is int else float(number)
