"""The shared tool on Toolwire, as a read and as a write."""

import asyncio

from benchmarks.servers.quote import quote
from toolwire import Service

service = Service("bench")
service.tool(effect="read")(quote)
service.tool(name="order", effect="write")(quote)


@service.tool(name="hung_read", effect="read", timeout=5)
@service.tool(name="hung_write", timeout=5)
async def hang() -> None:
    await asyncio.sleep(10)
