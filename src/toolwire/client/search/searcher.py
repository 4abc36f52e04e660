"""The index as an event loop uses it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from toolwire.client.search.index import Index
from toolwire.core.tool import ToolInfo


class Searcher:
    """One thread does all the work, in order: no lock is needed, and a cancelled search tears nothing."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="toolwire search")
        self._index: Index | None = None

    async def search(self, tools: list[ToolInfo], query: str, limit: int) -> list[ToolInfo]:
        return await asyncio.wrap_future(self._thread.submit(self._search, tools, query, limit))

    def close(self) -> None:
        """Searches under way still get their answers."""
        self._thread.shutdown(wait=False)

    def _search(self, tools: list[ToolInfo], query: str, limit: int) -> list[ToolInfo]:
        if self._index is None:
            self._index = Index()
        self._index.follow(tools)
        return self._index.search(query, limit)
