"""Reading Server-Sent Events."""

from collections.abc import AsyncIterable, AsyncIterator


async def read_events(chunks: AsyncIterable[bytes], max_bytes: int) -> AsyncIterator[bytes]:
    """The data of each event. One notice may name every tool, so lines are far longer than aiohttp's limit."""
    unfinished = bytearray()
    data = bytearray()
    async for chunk in chunks:
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            line = bytes(unfinished + ending).removesuffix(b"\r")
            unfinished.clear()
            if line.startswith(b"data:"):
                data += line[5:] + b"\n"
            elif not line and data:
                yield bytes(data)
                data.clear()
        unfinished += rest
        if len(unfinished) + len(data) > max_bytes:
            return  # the follower reconnects and syncs in full
