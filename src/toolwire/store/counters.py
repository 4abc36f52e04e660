"""Calls counted in memory: since the process began for its metrics, and since the last flush for the store."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

BUCKETS_MS = (0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000)
"""Upper bounds of duration; one more bucket holds the rest. Part of the store's format."""

REFUSED = "refused"
"""In place of a rule, for a mistake that was not repaired."""
MINUTE, HOUR, DAY = 60, 3600, 86400

_FIELDS_A_TOOL = 200
_OTHER_FIELDS = "(other)"


class Mistake(NamedTuple):
    field: str
    rule: str
    example: str


class Counted(NamedTuple):
    """What is counted of a call. The tool and version are ours, never a caller's words, so their number is bounded."""

    tool: str
    version: str
    mistakes: tuple[Mistake, ...] = ()
    replayed: bool = False


Cell = tuple[str, str, int, int]
"""Tool, version, code and bucket."""


class CallCounters:
    """Not safe across threads: its owner holds a lock."""

    def __init__(self) -> None:
        self.calls: dict[Cell, list[float]] = {}
        """Their number, and their milliseconds in all."""
        self.repairs: Counter[tuple[str, str]] = Counter()
        """By tool and rule."""
        self.replays: Counter[str] = Counter()
        self.unwritten: dict[tuple[int, Cell], list[float]] = {}
        """As `calls`, by minute."""
        self.unwritten_mistakes: dict[tuple[str, int, str, str], tuple[int, str]] = {}
        self._fields: dict[str, set[str]] = {}

    def add(self, calls: Iterable[tuple[float, int, float, Counted]]) -> None:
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
            cell = (tool, version, code, bucket)
            by_minute = self.unwritten.setdefault((int(minute) * MINUTE, cell), [0, 0.0])
            for sums in (self.calls.setdefault(cell, [0, 0.0]), by_minute):
                sums[0] += len(durations)
                sums[1] += sum(durations)

    def _add_mistake(self, tool: str, day: int, mistake: Mistake) -> None:
        if mistake.rule != REFUSED:
            self.repairs[tool, mistake.rule] += 1
        known = self._fields.setdefault(tool, set())
        if len(known) < _FIELDS_A_TOOL:  # a caller can make up any number of keys
            known.add(mistake.field)
        key = (tool, day, mistake.field if mistake.field in known else _OTHER_FIELDS, mistake.rule)
        self.unwritten_mistakes[key] = (self.unwritten_mistakes.get(key, (0, ""))[0] + 1, mistake.example)
