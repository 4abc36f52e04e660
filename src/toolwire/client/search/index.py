"""A full-text index of a tool list, ranked by BM25."""

import sqlite3
from collections.abc import Iterable

from toolwire.client.search.words import document, fold, words
from toolwire.core.tool import ToolInfo

_SCHEMA = "CREATE VIRTUAL TABLE tools USING fts5(name, description, parameters, tokenize='porter unicode61')"
_BEST = "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, 3, 2, 1), rowid LIMIT ?"

# Of a longer query this many characters are read at each end, where a request stands around pasted text.
_QUERY_END = 1000
# Ranking costs time for each word and each tool that has it. Rare words say most, so they go first.
_MAX_WORDS = 48
_MAX_MATCHES = 5000


class Index:
    """Blocks, and serves one thread at a time."""

    def __init__(self) -> None:
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute(_SCHEMA)
        self._listed: list[ToolInfo] = []
        self._tools: dict[int, ToolInfo] = {}
        """By row."""
        self._rows_by_name: dict[str, list[int]] = {}
        """By folded id or name."""

    def close(self) -> None:
        self._database.close()

    def search(self, tools: list[ToolInfo], query: str, limit: int) -> list[ToolInfo]:
        """The best of `tools`. Only those that differ from last time are indexed."""
        if tools != self._listed:
            self._follow(tools)
        self._listed = tools
        found = {tool.id: tool for tool in (*self._named(query), *self._ranked(_abridged(query), limit))}
        return list(found.values())[:limit]

    def _follow(self, tools: list[ToolInfo]) -> None:
        unindexed = {tool.id: tool for tool in tools}
        stale = []
        for row, tool in self._tools.items():
            if (current := unindexed.get(tool.id)) is tool or current == tool:
                del unindexed[tool.id]
            else:
                stale.append(row)
        for row in stale:
            self._remove(row)
        for tool in unindexed.values():
            self._add(tool)
        self._database.commit()

    def _add(self, tool: ToolInfo) -> None:
        row = self._database.execute("INSERT INTO tools VALUES (?, ?, ?)", document(tool)).lastrowid
        assert row is not None
        self._tools[row] = tool
        for name in {fold(tool.id), fold(tool.name)}:
            self._rows_by_name.setdefault(name, []).append(row)

    def _remove(self, row: int) -> None:
        self._database.execute("DELETE FROM tools WHERE rowid = ?", (row,))
        tool = self._tools.pop(row)
        for name in {fold(tool.id), fold(tool.name)}:
            self._rows_by_name[name].remove(row)
            if not self._rows_by_name[name]:
                del self._rows_by_name[name]

    def _named(self, query: str) -> list[ToolInfo]:
        """In the order in which a call would take them: by id, by name, and only then the lookalikes."""
        named = [self._tools[row] for row in self._rows_by_name.get(fold(query), ())]
        return sorted(named, key=lambda tool: (tool.id != query.strip(), tool.name != query.strip()))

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
        [(count,)] = self._database.execute("SELECT count(*) FROM tools WHERE tools MATCH ?", (phrase,))
        return int(count)


def _abridged(query: str) -> str:
    query = " ".join(dict.fromkeys(query.split()))
    return query if len(query) <= 2 * _QUERY_END else f"{query[:_QUERY_END]} {query[-_QUERY_END:]}"
