"""Noticing that a caller has left, at no cost to the calls that end quickly."""

import asyncio
import threading
from collections.abc import Awaitable
from typing import Any, TypeVar

from toolwire.server.http import Disconnected, Receive

T = TypeVar("T")

_SWEEP_SECONDS = 0.05
_of_thread = threading.local()


async def until_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        await asyncio.sleep(_SWEEP_SECONDS)  # some middleware replays the body without end


def while_connected(receive: Receive, work: Awaitable[T]) -> Awaitable[T]:
    """Await `work`, or cancel it and raise `Disconnected` when the client leaves."""
    loop = asyncio.get_running_loop()
    departures: _Departures | None = getattr(_of_thread, "departures", None)
    if departures is None or departures.loop is not loop:
        departures = _of_thread.departures = _Departures(loop)
    return departures.while_connected(receive, work)


class _Departures:
    """ASGI tells of a disconnect only to a task that waits for it. A sweep starts one per lasting request."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._unwatched: dict[asyncio.Task[Any], Receive] = {}
        self._watchers: dict[asyncio.Task[Any], asyncio.Task[None]] = {}
        self._sweep_due = False

    async def while_connected(self, receive: Receive, work: Awaitable[T]) -> T:
        request = asyncio.current_task(self.loop)
        assert request is not None
        self._unwatched[request] = receive
        if not self._sweep_due:
            self._sweep_due = True
            self.loop.call_later(_SWEEP_SECONDS, self._sweep)
        try:
            return await work
        except asyncio.CancelledError:
            watcher = self._watchers.get(request)
            if watcher is not None and watcher.done() and request.uncancel() == 0:
                raise Disconnected from None
            raise
        finally:
            if self._unwatched.pop(request, None) is None:
                self._watchers.pop(request).cancel()

    def _sweep(self) -> None:
        self._sweep_due = False
        for request, receive in self._unwatched.items():
            self._watchers[request] = self.loop.create_task(self._watch(request, receive))
        self._unwatched.clear()

    @staticmethod
    async def _watch(request: asyncio.Task[Any], receive: Receive) -> None:
        await until_disconnect(receive)
        request.cancel()
