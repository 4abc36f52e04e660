"""Flow 5.2: table 4 messages as Server-Sent Events."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from toolwire.core.feed import Feed
from toolwire.server.disconnect import until_disconnect
from toolwire.server.http import Receive, Send
from toolwire.wire.gbz_service import write_notice

HEARTBEAT_SECONDS = 15.0

_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # nginx would hold notices back
]


async def stream_updates(
    feed: Feed, admission: Coroutine[Any, Any, None], receive: Receive, send: Send
) -> None:
    """Runs until the feed is closed, the client leaves or its admission ends."""

    async def write(chunk: bytes, *, more: bool = True) -> None:
        await send({"type": "http.response.body", "body": chunk, "more_body": more})

    endings = [asyncio.create_task(until_disconnect(receive)), asyncio.create_task(admission)]
    for ending in endings:
        ending.add_done_callback(lambda _: feed.close())
    try:
        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        await write(b": connected\n\n")
        while True:
            try:
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    changes = await anext(feed)
            except TimeoutError:
                await write(b": heartbeat\n\n")
            except StopAsyncIteration:
                return await write(b"", more=False)
            else:
                await write(b"data: %b\n\n" % write_notice(changes))
    finally:
        for ending in endings:
            ending.cancel()
