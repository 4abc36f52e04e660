"""The index as an event loop uses it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from toolwire.client.search.index import Index
from toolwire.core.tool import ToolInfo


class Searcher:
    """One thread does all the work, in order: no lock is needed, and a cancelled search tears nothing."""

    def __init__(self) -> None:
        self._started: tuple[ThreadPoolExecutor, Index] | None = None

    async def search(self, tools: list[ToolInfo], query: str, limit: int) -> list[ToolInfo]:
        if self._started is None:
            self._started = ThreadPoolExecutor(1, thread_name_prefix="toolwire search"), Index()
        thread, index = self._started
        return await asyncio.wrap_future(thread.submit(index.search, tools, query, limit))

    def close(self) -> None:
        """Searches under way still get their answers."""
        if self._started is not None:
            (thread, index), self._started = self._started, None
            with suppress(RuntimeError):  # in an `atexit` hook the thread has already ended
                thread.submit(index.close)
            thread.shutdown(wait=False)
