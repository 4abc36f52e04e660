"""Timers for the calls that last. Most end before the next sweep, and never pay for one.

With a timer and a disconnect watcher for every call, a read costs a fifth more CPU.
"""

import asyncio
import threading
from collections.abc import Callable

SWEEP_SECONDS = 0.025

_of_thread = threading.local()


class Sweep:
    """Serves one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.unwatched: dict[object, Callable[[], None]] = {}
        self._is_due = False

    def add(self, owner: object, watch: Callable[[], None]) -> None:
        """`watch` is called at the next sweep, unless `owner` has left `unwatched` by then."""
        self.unwatched[owner] = watch
        if not self._is_due:
            self._is_due = True
            self.loop.call_later(SWEEP_SECONDS, self._run)

    def _run(self) -> None:
        self._is_due = False
        due, self.unwatched = self.unwatched, {}
        for watch in due.values():
            watch()


def current_sweep() -> Sweep:
    """The running loop's."""
    loop = asyncio.get_running_loop()
    sweep: Sweep | None = getattr(_of_thread, "sweep", None)
    if sweep is None or sweep.loop is not loop:
        sweep = _of_thread.sweep = Sweep(loop)
    return sweep
