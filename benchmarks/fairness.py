"""What one request can cost the other callers, what hung calls can get refused, and how costs grow with size."""

import asyncio
import json
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.harness import BenchmarkError, Options, Server, serve_toolwire
from benchmarks.report import print_table
from toolwire import Caller
from toolwire.store.store import Store

MEMORY_CAP = 2 << 30


def batch(*items: tuple[str, Any], **fields: Any) -> bytes:
    calls = [{"toolId": tool, "toolInputParam": arguments} for tool, arguments in items]
    return json.dumps({"sessionId": "s", "toolInvokeList": calls, **fields}, separators=(",", ":")).encode()


def numbers(tool: str, name: str, text: str, count: int) -> bytes:
    return batch((tool, {name: "@"})).replace(b'"@"', f"[{','.join([text] * count)}]".encode())


COSTLY: dict[str, Callable[[], bytes]] = {
    "190,000 objects, as models, in a write": lambda: batch(("save_rows", {"rows": [{}] * 190_000})),
    "190,000 objects, sent back": lambda: batch(("echo", {"v": [{"a": None}] * 190_000})),
    "990,000 numbers, sent back": lambda: numbers("echo", "v", "1.0", 990_000),
    "700,000 numbers of 20 digits": lambda: numbers("total", "numbers", "0.12345678901234567891", 700_000),
    "990,000 numbers near 1e300, sent back": lambda: numbers("echo", "v", "1e299", 990_000),
    "490 integers of 4,000 digits": lambda: numbers("integers", "v", "9" * 4000, 490),
    "16,000 integers of 999 digits": lambda: numbers("integers", "v", "9" * 999, 16_000),
    "500,000 unique large integers": lambda: batch(("unique", {"v": [10**30 + n for n in range(500_000)]})),
    "900,000 values to repair": lambda: batch(("integers", {"v": ["7"] * 900_000})),
    "15 MB of a model's raw text": lambda: batch(
        ("echo", "{'v': [" + "'abcdefghijklmnopqrstuvwxyz'," * 500_000)
    ),
    "10 items that each use up a pattern's budget": lambda: batch(*[("password", {"v": "a" * 100_000})] * 10),
    "10 items for a pattern compiled by re": lambda: batch(*[("words", {"text": "a" * 40 + "!"})] * 10),
    "1,000 results of 15 MB": lambda: batch(*[("document", {"characters": 15_000_000})] * 1000),
    "1,000 writes that share 250 kB of context": lambda: batch(
        *(("write", {"n": n}) for n in range(1000)), context={"v": [0] * 125_000}, parallel=True
    ),
    "1,000 unknown names": lambda: batch(*((f"crm_list_contact{n}x", {}) for n in range(1000))),
}
GROWING: dict[str, Callable[[int], bytes]] = {
    "Items: 100, 1,000": lambda size: batch(*(("write", {"n": n}) for n in range(100 * size)), parallel=True),
    "Context of 100 writes: 20 kB, 200 kB": lambda size: batch(
        *(("write", {"n": n}) for n in range(100)), context={"v": [0] * 10_000 * size}, parallel=True
    ),
}


class Callers:
    """Two callers of one server: one who causes the load, and a bystander."""

    def __init__(self, server: Server, store: Store) -> None:
        self.server = server
        self.store = store
        self._keys = {name: store.keys.create(Caller(name)) for name in ("costly", "bystander")}

    async def post(self, caller: str, body: bytes) -> bytes:
        headers = {"Authorization": f"Bearer {self._keys[caller]}", "Content-Type": "application/json"}
        async with aiohttp.request(
            "POST", f"{self.server.url}/gbz185", data=body, headers=headers
        ) as response:
            return await response.read()

    async def worst_delay(self, body: bytes) -> tuple[float, bytes]:
        """The longest that a bystander's call, on a new connection, takes while `body` is served."""
        costly, worst = asyncio.create_task(self.post("costly", body)), 0.0
        while not costly.done():
            began = time.perf_counter()
            if outcomes(await self.post("bystander", batch(("ping", {})))) != {"ok": 1}:
                raise BenchmarkError("A bystander's call failed.")
            worst = max(worst, time.perf_counter() - began)
            await asyncio.sleep(0.02)
        return worst, costly.result()

    async def refused_beside_hung_calls(self, tool: str) -> Counter[str]:
        hung = [
            asyncio.create_task(self.post("costly", batch(*[(tool, {"seconds": 5})] * 1000))) for _ in "ab"
        ]
        await asyncio.sleep(1.5)
        others = [
            ("bystander", (tool, {"seconds": 0})),
            ("bystander", ("ping", {})),
            ("costly", ("ping", {})),
        ]
        answers = [await self.post(caller, batch(*[call] * 100)) for caller, call in others]
        await asyncio.gather(*hung)
        return sum(map(outcomes, answers), Counter())

    def cost(self, body: bytes, rounds: int) -> tuple[float, float]:
        """CPU seconds for each request, and the server's peak memory."""
        before = self.server.cpu_seconds()
        for _ in range(rounds):
            asyncio.run(self.post("costly", body))
        return (self.server.cpu_seconds() - before) / rounds, self.peak_bytes()

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def outcomes(answer: bytes) -> Counter[str]:
    message = json.loads(answer)
    results = message.get("toolResultList", [message])
    return Counter(result.get("errorDetail", {}).get("reason", "ok") for result in results)


def shown(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())


@contextmanager
def serving(tools: int) -> Iterator[Callers]:
    with tempfile.TemporaryDirectory() as folder:
        store, environment = f"{folder}/store.db", {"BENCH_TOOLS": str(tools)}
        with serve_toolwire("toolwire_fairness", environment, store_url=store) as (server, _):
            server.process.rlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
            yield Callers(server, Store(store))


def _growth() -> Iterator[list[str]]:
    def row(name: str, small: tuple[float, float], large: tuple[float, float]) -> list[str]:
        return [name, *(f"{after / before:.1f}" for before, after in zip(small, large, strict=True))]

    for name, make in GROWING.items():
        with serving(0) as callers:
            callers.cost(make(1), 1)
            yield row(name, callers.cost(make(1), 20), callers.cost(make(10), 4))
    costs = []
    for tools in (1000, 10_000):
        with serving(tools) as callers:
            for body in (b'{"requestType":1}', batch(("crm_list_contact", {}), ("ping", {}))):
                callers.cost(body, 5)
            costs.append((callers.server.cpu_seconds(), callers.peak_bytes()))
    yield row("Tools, to start, list and suggest: 1,000, 10,000", *costs)
    with serving(0) as callers:
        reads, costs = batch(*[("ping", {})] * 1000), []
        for rounds in (20, 180):
            before = costs[0][0] if costs else 0
            seconds, peak = callers.cost(reads, rounds)
            costs.append((before + seconds * rounds, peak))
        yield row("Log, to write it: 20,000, 200,000 records", *costs)


def run(options: Options) -> None:
    with serving(10_000) as callers:
        rows = []
        for name, make in COSTLY.items():
            worst, answer = asyncio.run(callers.worst_delay(make()))
            rows.append(
                [name, shown(outcomes(answer)), f"{worst * 1e3:,.0f}", f"{callers.peak_bytes() / 1e6:,.0f}"]
            )
        columns = ["One request", "Its outcome", "Slowest other call ms", "Peak MB so far"]
        print_table("fairness: 10,000 tools, under a 2 GB cap", columns, rows)
        print_table(
            "fairness: 300 calls of other callers and tools, beside one caller's 2,000 that hang",
            ["Hung tool", "The other calls"],
            [
                [tool, shown(asyncio.run(callers.refused_beside_hung_calls(tool)))]
                for tool in ("hang", "block")
            ],
        )
    print_table("fairness: at ten times the size", ["Of", "Times the CPU", "Times the memory"], _growth())
