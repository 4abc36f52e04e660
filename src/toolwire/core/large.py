"""Answers that are too large to parse, screen or check on the event loop."""

import asyncio
import contextvars
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from toolwire.core.limits import MIB

T = TypeVar("T")

LARGE_BYTES = MIB


@dataclass(frozen=True, slots=True)
class Large:
    """What an imported tool's handler returns in place of such an answer, so that it is checked off the loop too."""

    answer: object


async def off_loop(work: Callable[[], T]) -> T:
    """One thread does all such work in order, so that answers are parsed no faster than they are checked."""
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_worker(os.getpid()), contextvars.copy_context().run, work)


@functools.cache
def _worker(process_id: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits no thread."""
    return ThreadPoolExecutor(1, "toolwire-answers")
