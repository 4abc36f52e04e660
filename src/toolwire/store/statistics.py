"""Counts of calls and of models' mistakes: gathered in memory, added to the store, and read back as summaries."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import msgspec

from toolwire.core.result import Code
from toolwire.core.values import storable
from toolwire.store.database import Database, DatabaseConnection, Row, change_rows
from toolwire.store.durations import Durations

Key = TypeVar("Key")

BUCKETS_MS = (0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000)
"""Upper bounds of duration; one more bucket holds the rest. Part of the store's format."""

REFUSED = "refused"
"""In place of a rule, for a mistake that was not repaired."""
UNKNOWN_TOOL = "(unknown)"
"""In place of a tool, for calls that reached none."""
MINUTE, HOUR, DAY = 60, 3600, 86400

_FIELDS_PER_TOOL = 200
_OTHER_FIELDS = "(other)"
_ROWS_FOR_BUSIEST = 5000
_NO_DURATIONS = Durations()
MINUTES_KEPT = 3 * HOUR

_ALL_TOOLS = ""
_COUNTS = ("calls", "caller_errors", "business_errors", "tool_errors")
_ADD_COUNTS = """
    INSERT INTO toolwire_counts AS counts VALUES {rows} ON CONFLICT (span, at, tool, version, code, bucket) DO UPDATE
    SET calls = counts.calls + excluded.calls,
        total_ms = counts.total_ms + excluded.total_ms,
        total_squares = counts.total_squares + excluded.total_squares,
        least_ms = CASE WHEN counts.least_ms < excluded.least_ms THEN counts.least_ms ELSE excluded.least_ms END,
        most_ms = CASE WHEN counts.most_ms > excluded.most_ms THEN counts.most_ms ELSE excluded.most_ms END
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
        self.unwritten: dict[tuple[int, CounterKey], Durations] = {}
        """By minute."""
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
            added, sums = Durations.of(durations), self.calls.setdefault(counter, [0, 0.0])
            sums[0] += added.calls
            sums[1] += added.total_ms
            _include(self.unwritten, (int(minute) * MINUTE, counter), added)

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
    buckets: dict[int, Durations] = {}
    """Without callers' errors, which end at once."""

    def add(self, code: int, bucket: int, durations: Durations) -> None:
        calls = durations.calls
        self.calls += calls
        if code in (Code.PARAM_ERROR, Code.PERMISSION_DENY):
            self.caller_errors += calls
            return
        self.business_errors += calls * (code == Code.BUSINESS_ERROR)
        self.tool_errors += calls * (code in (Code.TIMEOUT_ERROR, Code.SERVER_ERROR))
        _include(self.buckets, bucket, durations)

    def include(self, other: "Summary") -> None:
        self.calls += other.calls
        self.caller_errors += other.caller_errors
        self.business_errors += other.business_errors
        self.tool_errors += other.tool_errors
        for bucket, durations in other.buckets.items():
            _include(self.buckets, bucket, durations)

    def figures(self) -> dict[str, float | None]:
        """As scripts get them."""
        counts = {name: getattr(self, name) for name in _COUNTS}
        times = {"mean_ms": self.mean_ms, "p50_ms": self.percentile_ms(50), "p99_ms": self.percentile_ms(99)}
        return counts | {name: ms and round(ms, 2) for name, ms in times.items()}

    @property
    def mean_ms(self) -> float | None:
        timed = sum(self.buckets.values(), _NO_DURATIONS)
        return timed.total_ms / timed.calls if timed.calls else None

    def percentile_ms(self, percent: float) -> float | None:
        """An estimate, which lies between two durations that were measured in the bucket that holds it."""
        rank = math.ceil(sum(durations.calls for durations in self.buckets.values()) * percent / 100)
        for _, durations in sorted(self.buckets.items()):
            if rank <= durations.calls:
                return durations.at_rank(rank)
            rank -= durations.calls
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

    def busiest_tools(self, seconds: float, limit: int) -> list[str]:
        """Where very many tools are called, only the latest steps are read, so that the cost stays bounded."""
        step = self.step(seconds)
        latest = "SELECT at FROM toolwire_counts WHERE span = ? AND at > ? ORDER BY at DESC LIMIT ?"
        sql = f"""SELECT tool FROM toolwire_counts
                  WHERE span = ? AND at >= (SELECT min(at) FROM ({latest}) AS latest) AND tool NOT IN (?, ?)
                  GROUP BY tool ORDER BY sum(calls) DESC, tool LIMIT ?"""
        with self._database.connection() as connection:
            since = int(connection.now() - seconds) - step
            rows = connection.query(
                sql, step, step, since, _ROWS_FOR_BUSIEST, _ALL_TOOLS, UNKNOWN_TOOL, limit
            )
        return [tool for (tool,) in rows]

    def mistakes(self, seconds: float, tool: str, limit: int = 20) -> list[CommonMistake]:
        sql = """SELECT field, rule, sum(calls), max(example) FROM toolwire_mistakes WHERE tool = ? AND day > ?
                 GROUP BY field, rule ORDER BY 3 DESC, 1, 2 LIMIT ?"""
        with self._database.connection() as connection:
            rows = connection.query(sql, storable(tool), int(connection.now() - seconds) - DAY, limit)
        return [CommonMistake(field, rule, int(calls), example) for field, rule, calls, example in rows]

    def _grouped(self, column: str, seconds: float, tool: str) -> dict[str, Summary]:
        """`column` is SQL, and never a caller's words."""
        step, found = self.step(seconds), dict[str, Summary]()
        sql = f"""SELECT {column}, code, bucket,
                         sum(calls), sum(total_ms), sum(total_squares), min(least_ms), max(most_ms)
                  FROM toolwire_counts WHERE span = ? AND at > ? AND tool = ? GROUP BY 1, 2, 3"""
        with self._database.connection() as connection:
            rows = connection.query(sql, step, int(connection.now() - seconds) - step, storable(tool))
        for group, code, bucket, calls, *times in rows:
            if group not in found:
                found[group] = Summary()
            found[group].add(code, bucket, Durations(int(calls), *times))
        return found


def write_counts(
    connection: DatabaseConnection,
    counts: Mapping[tuple[int, CounterKey], Durations],
    mistakes: Mapping[tuple[str, int, str, str], tuple[int, str]],
) -> None:
    rows: dict[Row, Durations] = {}
    for (at, (tool, version, code, bucket)), durations in counts.items():
        for span in (MINUTE, HOUR):
            for subject in ((storable(tool), storable(version)), (_ALL_TOOLS, "")):
                _include(rows, (span, at - at % span, *subject, code, bucket), durations)
    change_rows(connection, _ADD_COUNTS, [key + msgspec.structs.astuple(sums) for key, sums in rows.items()])
    change_rows(
        connection, _ADD_MISTAKES, [(storable(tool), *key, *rest) for (tool, *key), rest in mistakes.items()]
    )


def _include(sums: dict[Key, Durations], key: Key, durations: Durations) -> None:
    sums[key] = sums[key] + durations if key in sums else durations
