"""Answers that are too large to parse, screen or check on the event loop."""

import asyncio
import contextvars
import functools
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from toolwire.core.limits import MIB
from toolwire.core.values import count_values

T = TypeVar("T")

LARGE_BYTES = MIB

_LARGE_VALUES = 100_000
_LONGEST_REST = 0.2


@dataclass(frozen=True, slots=True)
class Large:
    """What an imported tool's handler returns in place of such an answer, so that it is checked off the loop too."""

    answer: object


def is_large(body: bytes) -> bool:
    """By its length or, since JSON can be very dense, by its values."""
    return len(body) > LARGE_BYTES or count_values(body, _LARGE_VALUES) > _LARGE_VALUES


def rest_after(seconds: float) -> float:
    """How long to leave the interpreter to other callers after keeping it for `seconds`."""
    return min(seconds / 3, _LONGEST_REST)


async def off_loop(work: Callable[[], T]) -> T:
    """One thread does all such work in order, so that answers are parsed no faster than they are checked."""
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_worker(os.getpid()), contextvars.copy_context().run, _then_rest, work)


def _then_rest(work: Callable[[], T]) -> T:
    """A parser keeps the interpreter for long stretches, and another caller would wait for one at each of its steps."""
    began = time.monotonic()
    try:
        return work()
    finally:
        time.sleep(rest_after(time.monotonic() - began))


@functools.cache
def _worker(process_id: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits no thread."""
    return ThreadPoolExecutor(1, "toolwire-answers")
