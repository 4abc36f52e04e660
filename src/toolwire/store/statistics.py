"""Counts of calls and of models' mistakes: gathered in memory, added to the store, and read back as summaries."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from toolwire.core.result import Code
from toolwire.core.values import storable
from toolwire.store.database import Database, DatabaseConnection, change_rows

BUCKETS_MS = (0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000)
"""Upper bounds of duration; one more bucket holds the rest. Part of the store's format."""

REFUSED = "refused"
"""In place of a rule, for a mistake that was not repaired."""
MINUTE, HOUR, DAY = 60, 3600, 86400

_FIELDS_PER_TOOL = 200
_OTHER_FIELDS = "(other)"
MINUTES_KEPT = 3 * HOUR

_ALL_TOOLS = ""
_COUNTS = ("calls", "caller_errors", "business_errors", "tool_errors")
_ADD_COUNTS = """
    INSERT INTO toolwire_counts VALUES {rows} ON CONFLICT (span, at, tool, version, code, bucket) DO UPDATE
    SET calls = toolwire_counts.calls + excluded.calls, total_ms = toolwire_counts.total_ms + excluded.total_ms
"""
_ADD_MISTAKES = """
    INSERT INTO toolwire_mistakes VALUES {rows} ON CONFLICT (tool, day, field, rule) DO UPDATE
    SET calls = toolwire_mistakes.calls + excluded.calls, example = excluded.example
"""


class Mistake(NamedTuple):
    field: str
    rule: str
    example: str


class CountedCall(NamedTuple):
    """What is counted of a call. The tool and version are ours, never a caller's words, so their number is bounded."""

    tool: str
    version: str
    mistakes: tuple[Mistake, ...] = ()
    replayed: bool = False


CounterKey = tuple[str, str, int, int]
"""Tool, version, code and bucket."""


class CallCounters:
    """Not safe across threads: its owner holds a lock."""

    def __init__(self) -> None:
        self.calls: dict[CounterKey, list[float]] = {}
        """Their number, and their milliseconds in all."""
        self.repairs: Counter[tuple[str, str]] = Counter()
        """By tool and rule."""
        self.replays: Counter[str] = Counter()
        self.unwritten: dict[tuple[int, CounterKey], list[float]] = {}
        """As `calls`, by minute."""
        self.unwritten_mistakes: dict[tuple[str, int, str, str], tuple[int, str]] = {}
        self._fields: dict[str, set[str]] = {}

    def add(self, calls: Iterable[tuple[float, int, float, CountedCall]]) -> None:
        """Each is a time, a code, a duration and the rest."""
        fresh: dict[tuple[float, str, str, int, int], list[float]] = {}
        for at, code, duration_ms, (tool, version, mistakes, replayed) in calls:
            key = (at // MINUTE, tool, version, code, bisect_left(BUCKETS_MS, duration_ms))
            if key in fresh:
                fresh[key].append(duration_ms)
            else:
                fresh[key] = [duration_ms]
            if replayed:
                self.replays[tool] += 1
            for mistake in mistakes:
                self._add_mistake(tool, int(at // DAY) * DAY, mistake)
        for (minute, tool, version, code, bucket), durations in fresh.items():
            counter = (tool, version, code, bucket)
            by_minute = self.unwritten.setdefault((int(minute) * MINUTE, counter), [0, 0.0])
            for sums in (self.calls.setdefault(counter, [0, 0.0]), by_minute):
                sums[0] += len(durations)
                sums[1] += sum(durations)

    def _add_mistake(self, tool: str, day: int, mistake: Mistake) -> None:
        if mistake.rule != REFUSED:
            self.repairs[tool, mistake.rule] += 1
        known = self._fields.setdefault(tool, set())
        if len(known) < _FIELDS_PER_TOOL:  # a caller can make up any number of keys
            known.add(mistake.field)
        key = (tool, day, mistake.field if mistake.field in known else _OTHER_FIELDS, mistake.rule)
        self.unwritten_mistakes[key] = (self.unwritten_mistakes.get(key, (0, ""))[0] + 1, mistake.example)


class Summary(msgspec.Struct):
    calls: int = 0
    caller_errors: int = 0
    """40001 and 40003: the call was wrong, and says nothing of the tool."""
    business_errors: int = 0
    tool_errors: int = 0
    """50002 and 50003."""
    total_ms: float = 0.0
    buckets: list[int] = msgspec.field(default_factory=lambda: [0] * (len(BUCKETS_MS) + 1))
    """Durations, like `total_ms` without callers' errors, which end at once."""

    def add(self, code: int, bucket: int, calls: int, total_ms: float) -> None:
        self.calls += calls
        if code in (Code.PARAM_ERROR, Code.PERMISSION_DENY):
            self.caller_errors += calls
            return
        self.business_errors += calls * (code == Code.BUSINESS_ERROR)
        self.tool_errors += calls * (code in (Code.TIMEOUT_ERROR, Code.SERVER_ERROR))
        self.total_ms += total_ms
        self.buckets[bucket] += calls

    def include(self, other: "Summary") -> None:
        self.calls += other.calls
        self.caller_errors += other.caller_errors
        self.business_errors += other.business_errors
        self.tool_errors += other.tool_errors
        self.total_ms += other.total_ms
        self.buckets = [ours + theirs for ours, theirs in zip(self.buckets, other.buckets, strict=True)]

    def figures(self) -> dict[str, float | None]:
        """As scripts get them."""
        counts = {name: getattr(self, name) for name in _COUNTS}
        times = {"mean_ms": self.mean_ms, "p50_ms": self.percentile_ms(50), "p99_ms": self.percentile_ms(99)}
        return counts | {name: ms and round(ms, 2) for name, ms in times.items()}

    @property
    def mean_ms(self) -> float | None:
        return self.total_ms / timed if (timed := sum(self.buckets)) else None

    def percentile_ms(self, percent: float) -> float | None:
        """An estimate, from within the bucket that holds it."""
        rank = sum(self.buckets) * percent / 100
        for low, high, calls in zip(
            (0, *BUCKETS_MS), (*BUCKETS_MS, BUCKETS_MS[-1]), self.buckets, strict=True
        ):
            if calls and rank <= calls:
                return low + (high - low) * rank / calls
            rank -= calls
        return None


class CommonMistake(NamedTuple):
    field: str
    rule: str
    calls: int
    example: str


class Statistics:
    """`seconds` is how far back to look, rounded up to whole steps."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @staticmethod
    def step(seconds: float) -> int:
        return MINUTE if seconds <= MINUTES_KEPT else HOUR

    def over_time(self, seconds: float, start: int, width: int, tool: str | None) -> dict[int, Summary]:
        """By the index of each stretch of `width` seconds from `start` that had calls."""
        intervals = self._grouped(f"(at - {start:d}) / {width:d}", seconds, tool or _ALL_TOOLS)
        return {int(index): summary for index, summary in intervals.items()}

    def by_version(self, seconds: float, tool: str) -> dict[str, Summary]:
        """Calls that ended before a version was chosen are under the empty one."""
        return self._grouped("version", seconds, tool)

    def by_tool(self, seconds: float, tools: Sequence[str]) -> dict[str, Summary]:
        """Of these tools only: a large catalog has nearly as many counts as calls."""
        return {
            tool: summary
            for name in tools
            if name
            for tool, summary in self._grouped("tool", seconds, name).items()
        }

    def mistakes(self, seconds: float, tool: str, limit: int = 20) -> list[CommonMistake]:
        sql = """SELECT field, rule, sum(calls), max(example) FROM toolwire_mistakes WHERE tool = ? AND day > ?
                 GROUP BY field, rule ORDER BY 3 DESC, 1, 2 LIMIT ?"""
        with self._database.connection() as connection:
            rows = connection.query(sql, storable(tool), int(connection.now() - seconds) - DAY, limit)
        return [CommonMistake(field, rule, int(calls), example) for field, rule, calls, example in rows]

    def _grouped(self, column: str, seconds: float, tool: str) -> dict[str, Summary]:
        """`column` is SQL, and never a caller's words."""
        step, found = self.step(seconds), dict[str, Summary]()
        sql = f"""SELECT {column}, code, bucket, sum(calls), sum(total_ms) FROM toolwire_counts
                  WHERE span = ? AND at > ? AND tool = ? GROUP BY 1, 2, 3"""
        with self._database.connection() as connection:
            rows = connection.query(sql, step, int(connection.now() - seconds) - step, storable(tool))
        for group, code, bucket, calls, total_ms in rows:
            if group not in found:
                found[group] = Summary()
            found[group].add(code, bucket, int(calls), total_ms)
        return found


def write_counts(
    connection: DatabaseConnection,
    counts: Mapping[tuple[int, CounterKey], list[float]],
    mistakes: Mapping[tuple[str, int, str, str], tuple[int, str]],
) -> None:
    rows: dict[tuple[object, ...], list[float]] = {}
    for (at, (tool, version, code, bucket)), (calls, total_ms) in counts.items():
        for span in (MINUTE, HOUR):
            for subject in ((tool, version), (_ALL_TOOLS, "")):
                sums = rows.setdefault((span, at - at % span, *subject, code, bucket), [0, 0.0])
                sums[0] += calls
                sums[1] += total_ms
    change_rows(connection, _ADD_COUNTS, [(*key, *sums) for key, sums in rows.items()])
    change_rows(connection, _ADD_MISTAKES, [(*key, *rest) for key, rest in mistakes.items()])
