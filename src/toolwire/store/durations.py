"""Many durations as five numbers that can be added up, and the percentiles that those numbers imply.

A histogram's bucket is too wide to tell 106 ms from 211 ms. Narrower buckets would multiply the rows that each
flush writes and each chart reads, so a bucket keeps how its durations lie within it instead.
"""

import math
from collections.abc import Sequence

import msgspec

# Two equal groups deviate this many times as much as values that are spread evenly between them.
_RATIO_OF_TWO_GROUPS = math.sqrt(3)


class Durations(msgspec.Struct, frozen=True, gc=False):
    """The fields are columns of `toolwire_counts`, in their order."""

    calls: int = 0
    total_ms: float = 0.0
    total_squares: float = 0.0
    least_ms: float = math.inf
    most_ms: float = 0.0

    @classmethod
    def of(cls, ms: Sequence[float]) -> "Durations":
        return cls(len(ms), sum(ms), math.hypot(*ms) ** 2, min(ms), max(ms))

    def __add__(self, other: "Durations") -> "Durations":
        return Durations(
            self.calls + other.calls,
            self.total_ms + other.total_ms,
            self.total_squares + other.total_squares,
            min(self.least_ms, other.least_ms),
            max(self.most_ms, other.most_ms),
        )

    def at_rank(self, rank: int) -> float:
        """An estimate of the `rank`th shortest, from 1. The shortest and the longest are exact."""
        least, most, between = self.least_ms, self.most_ms, self.calls - 2
        if rank in (1, self.calls):
            return least if rank == 1 else most
        mean, width = (self.total_ms - least - most) / between, most - least
        place = (mean - least) / width if width else 0
        if not 0 < place < 1:
            return least if place <= 0 else most
        variance = (self.total_squares - least**2 - most**2) / between - mean**2
        return least + width * _quantile((rank - 1.5) / between, place, math.sqrt(max(variance, 0)) / width)


def _quantile(share: float, mean: float, deviation: float) -> float:
    """Of values from 0 to 1 with this mean and standard deviation.

    The model is a smooth tail, Beta(1, b), with the right mean. Values that deviate less than it does are drawn
    towards the mean. Values that deviate more are drawn towards two groups, as a cache's hits and misses are.
    """
    if mean > 0.5:
        return 1 - _quantile(1 - share, 1 - mean, deviation)
    b = 1 / mean - 1
    on_tail: float = 1 - (1 - share) ** (1 / b)
    ratio = deviation / (mean * math.sqrt(b / (b + 2)))
    if ratio <= 1:
        return mean + (on_tail - mean) * ratio
    # One group is at 1. Its size, and the place of the other, follow from the mean and the deviation.
    share_at_end = deviation**2 / (deviation**2 + (1 - mean) ** 2)
    in_group = 1.0 if share > 1 - share_at_end else max(mean - deviation**2 / (1 - mean), 0)
    return on_tail + (in_group - on_tail) * min((ratio - 1) / (_RATIO_OF_TWO_GROUPS - 1), 1)
