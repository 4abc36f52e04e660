"""The graph of compared positions, and the changes that count in it."""

from collections.abc import Iterator, Reversible
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple


class Note(NamedTuple):
    location: str
    message: str
    breaking: bool


class _Verdict(IntEnum):
    SAME = 0
    COMPATIBLE = 1
    BREAKING = 2


@dataclass(eq=False)
class Pair:
    """An old and a new schema of one position. Locations are relative to it."""

    notes: list[Note] = field(default_factory=list)
    below: list[tuple[str, list["Pair"]]] = field(default_factory=list)
    """Each step down, with the pairs that it may lead to. In a union, the one that fits best counts."""
    verdict: _Verdict = _Verdict.SAME

    def best_below(self) -> Iterator[tuple[str, "Pair"]]:
        return ((step, min(pairs, key=lambda pair: pair.verdict)) for step, pairs in self.below)

    def judge(self) -> bool:
        """Whether the verdict became worse."""
        own = [_Verdict.BREAKING if note.breaking else _Verdict.COMPATIBLE for note in self.notes]
        before = self.verdict
        self.verdict = max([before, *own, *(pair.verdict for _, pair in self.best_below())])
        return self.verdict != before


def settle(pairs: Reversible[Pair], root: Pair, start: str) -> Iterator[Note]:
    """The notes along the best matches below `root`, each at its shortest path from `start`."""
    # Pairs form cycles, so verdicts start at the best and worsen until they are stable.
    while sum(pair.judge() for pair in reversed(pairs)):
        pass
    seen = {root}
    reached: list[tuple[str, Pair]] = [(start, root)]
    for location, pair in reached:
        yield from (note._replace(location=location + note.location) for note in pair.notes)
        for step, below in pair.best_below():
            if below not in seen:
                seen.add(below)
                reached.append((location + step, below))
