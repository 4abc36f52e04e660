"""Many durations as five numbers that can be added up, and the percentiles that those numbers imply.

A histogram's bucket is too wide to tell 106 ms from 211 ms. Narrower buckets would multiply the rows that each
flush writes and each chart reads, so a bucket keeps how its durations lie within it instead.
"""

import math
from collections.abc import Sequence

import msgspec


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
        mean, width = self.total_ms / self.calls, self.most_ms - self.least_ms
        if rank >= self.calls:
            return self.most_ms
        if rank <= 1 or not self.least_ms < mean < self.most_ms:
            return self.least_ms
        deviation = math.sqrt(max(self.total_squares / self.calls - mean**2, 0))
        share = (rank - 0.5) / self.calls
        return self.least_ms + width * _quantile(share, (mean - self.least_ms) / width, deviation / width)


def _quantile(share: float, mean: float, deviation: float) -> float:
    """Of values from 0 to 1 with this mean and standard deviation.

    The curve `share ** power` has the right mean. Values that deviate less than it does are drawn towards the mean,
    and values that deviate more are drawn towards the two ends, as a cache's hits and misses are.
    """
    if mean > 0.5:
        return 1 - _quantile(1 - share, 1 - mean, deviation)
    power = 1 / mean - 1
    on_curve: float = share**power
    of_curve, of_ends = (1 - mean) / math.sqrt(2 * power + 1), math.sqrt(mean * (1 - mean))
    if deviation <= of_curve:
        return mean + (on_curve - mean) * deviation / of_curve
    end = float(share > 1 - mean)
    return on_curve + (end - on_curve) * min((deviation - of_curve) / (of_ends - of_curve), 1)
