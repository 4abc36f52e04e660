"""How long each page of the console takes with a million logged calls and 10,000 tools, on both databases."""

import http.client
import itertools
import random
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.harness import PYTHON_M, BenchmarkError, Options, serve_command
from benchmarks.report import print_table

CALLS = 1_000_000
TOOLS = 10_000
NESTED = 2000
"""The oldest calls, which one call made."""
LIMIT_MS = 300
DAYS = 29
_FAILURES = {40001: "invalid_arguments", 50001: "sold_out", 50002: "deadline"}

PAGES = {
    "": "Volume",
    "?period=24h": "Volume",
    "?period=30d": "Volume",
    "/tools": "tool_0",
    "/tools?q=stock+warehouse+99": "tool_1099",
    "/tools?q=warehouses+7500": "tool_7500",
    "/tools?page=300": "Page 300",
    "/tool?id=tool_0": "text_to_number",
    "/tool?id=tool_0&period=30d": "text_to_number",
    "/tool/schema?id=tool_0": "quantity",
    "/tool/try?id=tool_0": "quantity",
    "/calls": "Older",
    "/calls?before=500000": "Older",
    "/calls?tool=tool_0": "Older",
    "/calls?tool=tool_900": "tool_900",
    "/calls?caller=team-1": "Older",
    "/calls?outcome=failed": "Older",
    "/calls?outcome=50003": "No call matches",
    "/calls?tool=tool_1&outcome=50002": "deadline",
    "/calls?tool=tool_0&caller=team-1": "match",  # both are common and they never meet: the worst case
    "/calls?session=session-7": "tool_",
    "/calls?trace=session-7": "tool_",
    "/calls?request=request-7": "tool_",
    "/trace?id=session-7": "request-140",
    "/trace?call=500000": "request-499999",
    "/trace?call=1000": "Later nested calls",
    "/sources": "no sources",
    "/unknowns": "Nothing to settle",
}
"""Each with words that show that it is the real page."""


def run(options: Options) -> None:
    from tests.postgres import Postgres

    with tempfile.TemporaryDirectory() as folder:
        on_sqlite = _measure(str(Path(folder) / "toolwire.db"), options.rounds)
    with Postgres() as postgres:
        on_postgres = _measure(postgres.new_database(), options.rounds)
    print_table(
        f"console: ms to answer, with {CALLS:,} logged calls over {DAYS} days and {TOOLS:,} tools, "
        f"{options.rounds} rounds; the worst includes the first view",
        ["Page", "SQLite median", "SQLite worst", "PostgreSQL median", "PostgreSQL worst"],
        [
            [f"/console{path}"]
            + [f"{pick(times[path]):.0f}" for times in (on_sqlite, on_postgres) for pick in (median, max)]
            for path in PAGES
        ],
    )
    if slow := [path for path in PAGES if max(on_sqlite[path] + on_postgres[path]) >= LIMIT_MS]:
        raise BenchmarkError(f"These pages take {LIMIT_MS} ms or more: {slow}")


def _measure(location: str, rounds: int) -> dict[str, list[float]]:
    key = _seed(location)
    command = [
        *PYTHON_M,
        "toolwire",
        "serve",
        "benchmarks/servers/toolwire_console.py",
        f"--store={location}",
    ]
    environment = {"BENCH_TOOLS": str(TOOLS)}
    with (
        serve_command("Toolwire", command, ready_path="/healthz", environment=environment) as server,
        closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection,
    ):

        def view(path: str, words: str) -> float:
            began = time.perf_counter()
            connection.request("GET", f"/console{path}", headers={"Authorization": f"Bearer {key}"})
            page = connection.getresponse().read().decode()
            if words not in page:
                raise BenchmarkError(f"/console{path} does not say {words!r}.")
            return (time.perf_counter() - began) * 1e3

        view("/static/console.css", "--accent")  # untimed: the first request of all imports the console
        print(f"The first search, which builds the index, took {view('/tools?q=stock', 'tool_'):.0f} ms.")
        return {path: [view(path, words) for _ in range(rounds)] for path, words in PAGES.items()}


def _seed(location: str) -> str:
    """Tools are called by Zipf's law, and a tenth of the calls are in the last hour. Returns an operator's key."""
    from toolwire import Caller
    from toolwire.core import lineage
    from toolwire.store.calls import LogEntry
    from toolwire.store.statistics import CountedCall, Mistake
    from toolwire.store.store import Store

    store, chance, now = Store(location), random.Random(0), time.time()
    ranks = chance.choices(range(TOOLS), [1 / (rank + 1) for rank in range(TOOLS)], k=CALLS)
    codes = chance.choices([20000, *_FAILURES], [94, 3, 2, 1], k=CALLS)
    recent = CALLS // 10
    ages = itertools.chain(
        (3600 + (DAYS * 86400) * n / (CALLS - recent) for n in range(CALLS - recent, 0, -1)),
        (3600 * n / recent for n in range(recent, 0, -1)),
    )
    tree = lineage.new_root()
    slip = (Mistake("quantity", "text_to_number", '"2" → 2'),)
    for n, (rank, code, age) in enumerate(zip(ranks, codes, ages, strict=True)):
        tool, version = f"tool_{rank}", "1.1.0" if rank == 0 and n % 10 == 0 else "1.0.0"
        names = (f"team-{rank % 2}", f"session-{n // 20}", "", f"request-{n}", tool, version)
        arguments = f'{{"item_{rank}":"part {n}","quantity":2,"tags":["blue","steel"]}}'
        details = f'{{"reason":"{_FAILURES[code]}","executed":"no"}}' if code in _FAILURES else ""
        counted = CountedCall(tool, version, slip if n % 25 == 0 else ())
        place = lineage.child_of(tree, n + 1) if n < NESTED else tree if n == NESTED else ""
        ms = chance.lognormvariate(3, 1.2)
        store.calls.add(LogEntry(now - age, *names, code, ms, arguments, details, counted, place))
        if n % 20_000 == 0:
            store.calls.flush()
    store.calls.flush()
    if len(store.calls.ids()) != CALLS:
        raise BenchmarkError(f"The log of {store.name} holds {len(store.calls.ids()):,} calls.")
    key = store.keys.create(Caller("bench", operator=True))
    store.close()
    return key
