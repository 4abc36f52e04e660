"""Calls a second between each package's own client and its own server."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from statistics import median

import fastmcp
import mcp

from benchmarks.calls import ARGUMENTS, EXPECTED_OUTPUT, FASTMCP_ENVIRONMENT, TOOL_NAME
from benchmarks.harness import BenchmarkError, Options, serve_asgi, serve_toolwire
from benchmarks.load import CONNECTIONS
from benchmarks.report import print_table
from toolwire import Access

EXPECTED = json.loads(EXPECTED_OUTPUT)


async def _rate(call: Callable[[], Awaitable[object]], seconds: float) -> tuple[float, float]:
    """Calls a second, and this process's CPU µs for each."""
    began, cpu = time.perf_counter(), time.process_time()

    async def keep_calling() -> int:
        count = 0
        while time.perf_counter() - began < seconds:
            if (output := await call()) != EXPECTED:
                raise BenchmarkError(f"A call gave {output!r}.")
            count += 1
        return count

    calls = sum(await asyncio.gather(*(keep_calling() for _ in range(CONNECTIONS))))
    return calls / (time.perf_counter() - began), (time.process_time() - cpu) * 1e6 / calls


async def _measure(options: Options) -> dict[str, list[tuple[float, float]]]:
    async with AsyncExitStack() as stack:
        server, key = stack.enter_context(serve_toolwire("toolwire_calls"))
        sdk_url = stack.enter_context(serve_asgi("mcp SDK", "mcp_calls")).url
        fast_url = stack.enter_context(serve_asgi("FastMCP", "fastmcp_calls", FASTMCP_ENVIRONMENT)).url
        access = await stack.enter_async_context(Access(server.url, key=key))
        sdk = await stack.enter_async_context(mcp.Client(f"{sdk_url}/mcp"))
        fast = await stack.enter_async_context(fastmcp.Client(f"{fast_url}/mcp"))

        async def by_toolwire() -> object:
            return (await access.call(TOOL_NAME, ARGUMENTS)).data

        async def by_sdk() -> object:
            return (await sdk.call_tool(TOOL_NAME, ARGUMENTS)).structured_content

        async def by_fastmcp() -> object:
            return (await fast.call_tool(TOOL_NAME, ARGUMENTS)).structured_content

        calls = {"Toolwire": by_toolwire, "mcp SDK": by_sdk, "FastMCP": by_fastmcp}
        figures: dict[str, list[tuple[float, float]]] = {name: [] for name in calls}
        for seconds in (1, *[options.seconds] * options.rounds):
            for name, call in calls.items():
                figures[name].append(await _rate(call, seconds))
        return {name: rounds[1:] for name, rounds in figures.items()}


def run(options: Options) -> None:
    medians = {
        name: list(map(median, zip(*rounds, strict=True)))
        for name, rounds in asyncio.run(_measure(options)).items()
    }
    print_table(
        f"clients: {CONNECTIONS} concurrent calls on asyncio's own loop, every answer checked, "
        f"median of {options.rounds} rounds of {options.seconds} s",
        ["Client and server", "Calls/s", "Client CPU µs a call", "Calls/s vs mcp SDK"],
        (
            [name, f"{rate:,.0f}", f"{cpu:,.0f}", f"{rate / medians['mcp SDK'][0]:.1f}x"]
            for name, (rate, cpu) in medians.items()
        ),
    )
