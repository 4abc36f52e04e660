"""Ending open streams when the process is told to stop."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopping:
    """ASGI servers wait for open responses before they announce a shutdown, so a stream would hold them up.

    While streams are open, this listens beside the server's own signal handlers. So it works when mounted too.
    """

    def __init__(self) -> None:
        self.begun = False
        self._closers: dict[Callable[[], object], asyncio.AbstractEventLoop] = {}
        self._previous: dict[int, Callable[[int, FrameType | None], Any]] = {}

    def begin(self) -> None:
        self.begun = True
        for close, loop in list(self._closers.items()):
            loop.call_soon_threadsafe(close)

    @contextmanager
    def closes(self, close: Callable[[], object]) -> Iterator[None]:
        """Have `close` called, on this loop, if the process begins to stop."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        self._closers[close] = asyncio.get_running_loop()
        if on_main_thread:
            for number in _SIGNALS:
                if number not in self._previous and callable(handler := signal.getsignal(number)):
                    self._previous[number] = handler
                    signal.signal(number, self._on_signal)
        if self.begun:
            close()
        try:
            yield
        finally:
            del self._closers[close]
            if on_main_thread and not self._closers:
                for number in _SIGNALS:
                    if signal.getsignal(number) == self._on_signal:
                        signal.signal(number, self._previous.pop(number))

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self.begin()
        self._previous[number](number, frame)
