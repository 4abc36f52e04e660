"""Pauses between attempts."""

import random


class Backoff:
    """Pauses that double up to a limit. Each is cut by up to half at random, so that many callers spread out."""

    def __init__(self, first: float = 0.1, longest: float = 2.0) -> None:
        self._first = self._pause = first
        self._longest = longest

    def next_pause(self) -> float:
        pause, self._pause = self._pause, min(2 * self._pause, self._longest)
        return pause * random.uniform(0.5, 1)

    def reset(self) -> None:
        self._pause = self._first
