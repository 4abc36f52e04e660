"""Timers for the calls that last. Most end before the next sweep, and never pay for one."""

import asyncio
from collections.abc import Callable

SWEEP_SECONDS = 0.025


class Sweep:
    """Serves one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop, seconds: float = SWEEP_SECONDS) -> None:
        self.loop = loop
        self._seconds = seconds
        self.unwatched: dict[object, Callable[[], None]] = {}
        self._is_due = False

    def add(self, owner: object, watch: Callable[[], None]) -> None:
        """`watch` is called at the next sweep, unless `owner` has left `unwatched` by then."""
        self.unwatched[owner] = watch
        if not self._is_due:
            self._is_due = True
            self.loop.call_later(self._seconds, self._run)

    def _run(self) -> None:
        self._is_due = False
        due, self.unwatched = self.unwatched, {}
        for watch in due.values():
            watch()
