"""Memory over a million calls, and what a flood of connections or of hung calls does to a service."""

import asyncio
import json
import resource
import time
from collections import Counter
from urllib.parse import urlsplit

import aiohttp

from benchmarks.calls import KEYED_WRITE, READ, standard_call
from benchmarks.harness import BenchmarkError, Options, Server, serve_toolwire
from benchmarks.load import apply_load
from benchmarks.report import print_table

MARKS = (100_000, 250_000, 500_000, 1_000_000)


def _memory(server: Server, key: str) -> None:
    calls, marks, rows = 0.0, list(MARKS), []
    while marks:
        for item in (READ, KEYED_WRITE):
            calls += apply_load(server, standard_call(key, item), 2).calls_per_second * 2
        if calls >= marks[0]:
            rows.append([f"{calls:,.0f}", f"{server.process.memory_info().rss / 1e6:.0f}"])
            del marks[0]
    print_table("endurance: reads and keyed writes in turn", ["Calls so far", "Resident MB"], rows)


async def _flood(server: Server, key: str, tool: str, count: int, *, leave: bool) -> list[str]:
    """`count` connections each begin a call that hangs."""
    address, loop = urlsplit(server.url), asyncio.get_running_loop()
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    body = json.dumps({"sessionId": "s", "toolInvokeList": [{"toolId": tool}]})
    lines = [
        "POST /gbz185 HTTP/1.1",
        "Host: localhost",
        *map(": ".join, headers.items()),
        f"Content-Length: {len(body)}",
    ]
    slowest, statuses = 0.0, Counter[str]()

    async def call() -> None:
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        writer.write("\r\n".join([*lines, "", body]).encode())
        if leave:
            await asyncio.sleep(1)
        statuses["left" if leave else f"HTTP {(await reader.readline()).split()[1].decode()}"] += 1
        writer.close()

    async def in_flight() -> float:
        async with session.get(f"{server.url}/metrics") as response:
            return next(
                float(row.split()[1])
                for row in (await response.text()).splitlines()
                if row.startswith("toolwire_calls_in_flight")
            )

    async with aiohttp.ClientSession(headers=headers) as session:
        began = loop.time()
        flood = asyncio.gather(*(call() for _ in range(count)))
        while not flood.done() or await in_flight():
            asked = time.perf_counter()
            async with session.get(f"{server.url}/healthz", raise_for_status=True):
                slowest = max(slowest, time.perf_counter() - asked)
            await asyncio.sleep(0.05)
        await flood
        seconds = loop.time() - began
        async with session.post(f"{server.url}/gbz185", json=standard_call(key, READ).body) as response:
            if (await response.json())["toolResultList"][0]["code"]:
                raise BenchmarkError("The service did not recover.")
    outcomes = ", ".join(f"{number:,} {status}" for status, number in sorted(statuses.items()))
    return [f"{count:,} × {tool}", outcomes, f"{slowest * 1e3:,.0f}", f"{seconds:.1f}"]


def run(options: Options) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with serve_toolwire("toolwire_calls") as (server, key):
        _memory(server, key)
        floods = [("hung_read", 2000, False), ("hung_read", 1000, True), ("hung_write", 1000, True)]
        rows = [asyncio.run(_flood(server, key, tool, count, leave=leave)) for tool, count, leave in floods]
    print_table(
        "endurance: calls that take 10 s, with a timeout of 5 s; a write runs to its end",
        ["Connections", "Outcome", "Slowest /healthz ms", "Seconds until none is in flight"],
        rows,
    )
