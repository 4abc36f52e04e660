"""How long a new tool takes to reach every connected client."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from statistics import median
from typing import Any

from benchmarks.harness import BenchmarkError, Options, serve_toolwire
from benchmarks.report import print_table

CLIENTS = 200
ROUND_TIMEOUT_SECONDS = 30


def run(options: Options) -> None:
    with serve_toolwire("toolwire_updates") as (server, key):
        delays = asyncio.run(_time_rounds(server.url, key, options.rounds))
    print_table(
        f"updates: from the call that adds a tool until the last client has it, {options.rounds} rounds, "
        "all clients in one process",
        ["Clients", "Median ms", "Worst ms"],
        [[str(CLIENTS), f"{median(delays) * 1e3:,.0f}", f"{max(delays) * 1e3:,.0f}"]],
    )


async def _time_rounds(url: str, key: str, rounds: int) -> list[float]:
    # Imported late, so that a missing Toolwire is reported by the server's start, without a traceback.
    from toolwire import Access

    async with AsyncExitStack() as stack:
        publisher = await stack.enter_async_context(Access(url, key=key))
        clients = [await stack.enter_async_context(Access(url, key=key)) for _ in range(CLIENTS)]
        await asyncio.gather(*(client.list_tools() for client in clients))
        streams = [await stack.enter_async_context(client.updates()) for client in clients]

        async def time_round(tool_id: str) -> float:
            started = time.perf_counter()
            result = await publisher.call("publish", {"name": tool_id})
            if not result.success:
                raise BenchmarkError(f"Adding {tool_id} failed: {result.error}")
            delay = await _last_arrival(streams, tool_id) - started
            for client in clients:
                if all(tool.id != tool_id for tool in await client.list_tools()):
                    raise BenchmarkError(f"A client was told of {tool_id} but does not list it.")
            return delay

        # Untimed, because some streams may still be connecting.
        await time_round("warm_up")
        return [await time_round(f"added_{number}") for number in range(rounds)]


async def _last_arrival(streams: Sequence[AsyncIterator[Any]], tool_id: str) -> float:
    arrivals = [asyncio.create_task(_arrival(stream, tool_id)) for stream in streams]
    _, late = await asyncio.wait(arrivals, timeout=ROUND_TIMEOUT_SECONDS)
    for arrival in late:
        arrival.cancel()
    await asyncio.gather(*arrivals, return_exceptions=True)
    if late:
        raise BenchmarkError(
            f"{len(late)} of {len(streams)} clients did not get {tool_id} in {ROUND_TIMEOUT_SECONDS} s."
        )
    return max(arrival.result() for arrival in arrivals)


async def _arrival(stream: AsyncIterator[Any], tool_id: str) -> float:
    while (changes := await anext(stream, None)) is not None:
        if any(change.tool.id == tool_id and not change.removed for change in changes):
            return time.perf_counter()
    raise BenchmarkError(f"A client's updates ended before {tool_id} arrived.")
