"""Changes to a tool list, delivered to one listener."""

import asyncio
import contextlib
import threading
from typing import NamedTuple, Self

from toolwire.core.tool import ToolInfo


class Change(NamedTuple):
    tool: ToolInfo
    removed: bool = False


class Feed:
    """An async iterator over lists of changes, fed from any thread.

    Only a tool's latest change is kept, so a slow listener costs bounded memory and misses no state.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._pending: dict[str, Change] = {}
        self._ready = asyncio.Event()
        self._closed = False

    def put(self, change: Change) -> None:
        with self._lock:
            first = not self._pending
            self._pending[change.tool.id] = change
        if first:
            self._wake()

    def close(self) -> None:
        self._closed = True
        self._wake()

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # the listener's loop has ended
            self._loop.call_soon_threadsafe(self._ready.set)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Change]:
        while not self._closed:
            with self._lock:
                changes, self._pending = self._pending, {}
            if changes:
                return list(changes.values())
            await self._ready.wait()
            self._ready.clear()
        raise StopAsyncIteration
