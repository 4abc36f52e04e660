"""Where the console reads the store and renders."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Value = TypeVar("Value")

# Fewer than the store has connections, so that no number of open pages makes a claim wait for one.
_threads = ThreadPoolExecutor(2, thread_name_prefix="toolwire console")


async def off_loop(work: Callable[[*Arguments], Value], *arguments: *Arguments) -> Value:
    return await asyncio.wrap_future(_threads.submit(work, *arguments))
