"""Ending open streams, and closing a mounted app's service, when the process is told to stop."""

import asyncio
import functools
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopping:
    """Hears of a stop before the ASGI server acts on it, by listening beside that server's own signal handlers.

    A server waits for open responses before it announces a shutdown, so a stream would hold it up. And a mounted
    app is never told of a shutdown at all.
    """

    def __init__(self) -> None:
        self.begun = False
        self._closers: dict[Callable[[], object], asyncio.AbstractEventLoop] = {}
        self._previous: dict[int, Callable[[int, FrameType | None], Any]] = {}
        self._delaying = 0
        self._delayed: Callable[[], object] | None = None

    def begin(self) -> None:
        self.begun = True
        for close, loop in list(self._closers.items()):
            with suppress(RuntimeError):  # that loop has ended
                loop.call_soon_threadsafe(close)

    @contextmanager
    def closes(self, close: Callable[[], object], *, delays_signal: bool = False) -> Iterator[None]:
        """Have `close` called, on this loop, if the process begins to stop.

        With `delays_signal`, the server gets the first signal only once this block has ended.
        """
        on_main_thread = threading.current_thread() is threading.main_thread()
        self._closers[close] = asyncio.get_running_loop()
        if on_main_thread:
            self._delaying += delays_signal
            for number in _SIGNALS:
                if number not in self._previous and callable(handler := signal.getsignal(number)):
                    self._previous[number] = handler
                    signal.signal(number, self._on_signal)
        if self.begun and not delays_signal:
            close()
        try:
            yield
        finally:
            del self._closers[close]
            if on_main_thread:
                self._delaying -= delays_signal
                for number in () if self._closers else _SIGNALS:
                    if signal.getsignal(number) == self._on_signal:
                        signal.signal(number, self._previous.pop(number))
                if self._delayed is not None and not self._delaying:
                    forward, self._delayed = self._delayed, None
                    forward()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        forward = functools.partial(self._previous[number], number, frame)
        is_running = any(loop.is_running() for loop in self._closers.values())
        if self._delaying and is_running and not self.begun:
            self._delayed = forward
            self.begin()
        else:
            self.begin()
            forward()
