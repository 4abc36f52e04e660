"""A full-text index of a tool list, ranked by BM25."""

import sqlite3
from collections.abc import Iterable

from toolwire.client.search.words import document, words
from toolwire.core.tool import ToolInfo

_SCHEMA = "CREATE VIRTUAL TABLE tools USING fts5(name, description, parameters, tokenize='porter unicode61')"
_BEST = "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, 3, 2, 1), rowid LIMIT ?"

# Of a longer query this many characters are read at each end, where a request stands around pasted text.
_QUERY_END = 1000
# Ranking costs time for each word and each tool that has it. Rare words say most, so they go first.
_MAX_WORDS = 48
_MAX_MATCHES = 5000


class Index:
    """Blocks, and belongs to the thread that made it."""

    def __init__(self) -> None:
        self._database = sqlite3.connect(":memory:")
        self._database.execute(_SCHEMA)
        self._listed: list[ToolInfo] = []
        self._tools: dict[int, ToolInfo] = {}
        """By row."""

    def close(self) -> None:
        self._database.close()

    def follow(self, tools: list[ToolInfo]) -> None:
        """Make the index hold `tools`. Only those that differ from last time are read."""
        if tools == self._listed:
            return
        fresh = {tool.id: tool for tool in tools}
        rows = {}
        with self._database:
            for row, tool in self._tools.items():
                if (current := fresh.get(tool.id)) is tool or current == tool:
                    rows[row] = fresh.pop(tool.id)
                else:
                    self._database.execute("DELETE FROM tools WHERE rowid = ?", (row,))
            for tool in fresh.values():
                added = self._database.execute("INSERT INTO tools VALUES (?, ?, ?)", document(tool))
                assert added.lastrowid is not None
                rows[added.lastrowid] = tool
        self._listed, self._tools = tools, rows

    def search(self, query: str, limit: int) -> list[ToolInfo]:
        if len(query) > 2 * _QUERY_END:
            query = f"{query[:_QUERY_END]} {query[-_QUERY_END:]}"
        found = {tool.id: tool for tool in (*self._named(query), *self._ranked(query, limit))}
        return list(found.values())[:limit]

    def _named(self, query: str) -> list[ToolInfo]:
        return [tool for tool in self._listed if query in (tool.id, tool.name)]

    def _ranked(self, query: str, limit: int) -> list[ToolInfo]:
        phrases = self._rarest(f'"{word}"' for word in dict.fromkeys(words(query)))
        if not phrases:
            return []
        rows = self._database.execute(_BEST, (" OR ".join(phrases), min(limit, len(self._tools))))
        return [self._tools[row] for (row,) in rows]

    def _rarest(self, phrases: Iterable[str]) -> list[str]:
        counted = sorted((count, phrase) for phrase in phrases if (count := self._count(phrase)))
        chosen: list[str] = []
        matches = 0
        for count, phrase in counted[:_MAX_WORDS]:
            matches += count
            if chosen and matches > _MAX_MATCHES:
                break
            chosen.append(phrase)
        return chosen

    def _count(self, phrase: str) -> int:
        count: int
        [(count,)] = self._database.execute("SELECT count(*) FROM tools WHERE tools MATCH ?", (phrase,))
        return count
