"""Load servers with wrk, checking every answer."""

import json
import shutil
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.harness import BenchmarkError, Options, Server

CONNECTIONS = 32
WARM_UP_SECONDS = 2
# Longer than Toolwire holds log records back, so that writing them is charged to the run that made them.
SETTLE_SECONDS = 0.5
CHECK_SCRIPT = Path(__file__).with_name("check_answers.lua")

FRESH = "<fresh>"
"""In a body, stands for a value that differs in every request."""
REPLAYED = '"replayed":true'
"""No answer may say this: a replay runs no tool."""


@dataclass(frozen=True)
class Exchange:
    """A JSON request, and the pieces of text that every answer to it must contain, once per call."""

    path: str
    body: Mapping[str, object]
    expected: Sequence[str]
    headers: Mapping[str, str] = field(default_factory=dict)
    calls: int = 1
    connections: int = CONNECTIONS


@dataclass(frozen=True)
class Figures:
    cpu_us_per_call: float
    calls_per_second: float
    p99_ms: float


def compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def require_wrk() -> None:
    if shutil.which("wrk") is None:
        raise BenchmarkError("wrk is not on PATH. Install it with `apt install wrk` or `brew install wrk`.")


def compare(cases: Mapping[str, tuple[Server, Exchange]], options: Options) -> dict[str, Figures]:
    """Give each case's medians. They take turns, so that a noisy spell does not fall on one alone."""
    for server, exchange in cases.values():
        apply_load(server, exchange, WARM_UP_SECONDS)
    rounds: dict[str, list[Figures]] = {name: [] for name in cases}
    for _ in range(options.rounds):
        for name, (server, exchange) in cases.items():
            rounds[name].append(apply_load(server, exchange, options.seconds))
    return {name: _medians(figures) for name, figures in rounds.items()}


def apply_load(server: Server, exchange: Exchange, seconds: int) -> Figures:
    headers = {"Content-Type": "application/json", **exchange.headers}
    command = [
        "wrk",
        "--threads=1",
        f"--connections={exchange.connections}",
        f"--duration={seconds}s",
        "--timeout=10s",
        f"--script={CHECK_SCRIPT}",
        *(f"--header={name}: {value}" for name, value in headers.items()),
        server.url + exchange.path,
        "--",
        compact_json(exchange.body),
        FRESH,
        uuid.uuid4().hex,
        str(exchange.calls),
        REPLAYED,
        *exchange.expected,
    ]
    cpu_before = server.cpu_seconds()
    wrk = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if wrk.returncode != 0:
        raise BenchmarkError(f"wrk failed against {server.name}: {(wrk.stderr or wrk.stdout).strip()}")
    time.sleep(SETTLE_SECONDS)
    cpu_seconds = server.cpu_seconds() - cpu_before

    totals = json.loads(wrk.stdout.splitlines()[-1])
    if totals["wrong"]:
        raise BenchmarkError(
            f"{server.name} gave {totals['wrong']:,} wrong answers. "
            f"Expected HTTP 200 with {' and '.join(exchange.expected)} for each call, and no replay; "
            f"the first was: {wrk.stderr}"
        )
    if totals["socket_errors"]:
        raise BenchmarkError(f"{server.name} had {totals['socket_errors']:,} socket errors or timeouts.")
    if not totals["right"]:
        raise BenchmarkError(f"{server.name} gave no answer in {seconds} s.")
    calls = totals["right"] * exchange.calls
    return Figures(
        cpu_us_per_call=cpu_seconds * 1e6 / calls,
        calls_per_second=calls * 1e6 / totals["duration_us"],
        p99_ms=totals["p99_us"] / 1e3,
    )


def _medians(rounds: Sequence[Figures]) -> Figures:
    return Figures(
        cpu_us_per_call=median(figures.cpu_us_per_call for figures in rounds),
        calls_per_second=median(figures.calls_per_second for figures in rounds),
        p99_ms=median(figures.p99_ms for figures in rounds),
    )
