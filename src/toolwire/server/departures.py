"""Noticing that a caller has left, at no cost to the calls that end quickly."""

import asyncio
import threading
from collections.abc import Awaitable
from typing import Any, TypeVar

from toolwire.core.delivery import Delivery
from toolwire.server.http import Disconnected, Receive
from toolwire.service.sweep import Sweep

T = TypeVar("T")

_SWEEP_SECONDS = 0.05
_of_thread = threading.local()


async def until_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        await asyncio.sleep(_SWEEP_SECONDS)  # some middleware replays the body without end


async def while_connected(receive: Receive, work: Awaitable[T], delivery: Delivery | None = None) -> T:
    """Await `work`, or cancel it and raise `Disconnected` when the client leaves.

    A disconnect is noticed within a sweep, or at once if the work listens to `delivery`.
    """
    request, sweep = asyncio.current_task(), _sweep()
    assert request is not None
    watcher: asyncio.Task[None] | None = None

    def watch() -> None:
        """ASGI tells of a disconnect only to a task that waits for it, so a lasting request gets one."""
        nonlocal watcher
        watcher = watcher or sweep.loop.create_task(_cancel_on_disconnect(request, receive))

    sweep.add(request, watch)
    if delivery is not None:
        delivery.on_listen = watch
    try:
        return await work
    except asyncio.CancelledError:
        if watcher is not None and watcher.done() and request.uncancel() == 0:
            raise Disconnected from None
        raise
    finally:
        sweep.unwatched.pop(request, None)
        if watcher is not None:
            watcher.cancel()


def _sweep() -> Sweep:
    loop = asyncio.get_running_loop()
    sweep: Sweep | None = getattr(_of_thread, "sweep", None)
    if sweep is None or sweep.loop is not loop:
        sweep = _of_thread.sweep = Sweep(loop, _SWEEP_SECONDS)
    return sweep


async def _cancel_on_disconnect(request: asyncio.Task[Any], receive: Receive) -> None:
    await until_disconnect(receive)
    request.cancel()
