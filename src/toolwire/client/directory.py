"""The tools of several services under names that keep them apart."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from toolwire.client.link import Link
from toolwire.core.errors import failure
from toolwire.core.feed import Change
from toolwire.core.tool import ToolInfo


class Entry(NamedTuple):
    link: Link
    tool: ToolInfo
    """As its service describes it."""
    shown: ToolInfo
    """As it is listed: an id or a name that another service uses too has `<service>.` before it."""


class Directory:
    """A snapshot of the links' lists."""

    def __init__(self, links: Sequence[Link]) -> None:
        offered = [(link, tool) for link in links for tool in link.tools.values()]
        uses = Counter(word for _, tool in offered for word in {tool.id, tool.name})
        self.entries: list[Entry] = []
        self._by_word: dict[str, list[Entry]] = {}
        self._by_id: dict[str, Entry] = {}
        for link, tool in offered:
            shown = tool
            if len(links) > 1 and (uses[tool.id] > 1 or uses[tool.name] > 1):
                name = f"{link.name}.{tool.name}" if uses[tool.name] > 1 else tool.name
                shown = dataclasses.replace(tool, id=f"{link.name}.{tool.id}", name=name)
            entry = Entry(link, tool, shown)
            self.entries.append(entry)
            self._by_id[shown.id] = entry
            for word in {tool.id, tool.name, f"{link.name}.{tool.id}", f"{link.name}.{tool.name}"}:
                self._by_word.setdefault(word, []).append(entry)

    def find(self, word: str) -> Entry | None:
        """Raises `Failure` if the word could mean more than one tool."""
        if entry := self._by_id.get(word):
            return entry
        found = self._by_word.get(word, ())
        if len(found) > 1:
            options = " or ".join(repr(entry.shown.id) for entry in found)
            raise failure(
                "unknown_tool", f"{word!r} is ambiguous: more than one tool has it. Call {options}."
            )
        return found[0] if found else None

    def changes_since(self, before: "Directory") -> list[Change]:
        gone = [
            Change(entry.shown, removed=True) for id, entry in before._by_id.items() if id not in self._by_id
        ]
        return gone + [
            Change(entry.shown)
            for id, entry in self._by_id.items()
            if id not in before._by_id or before._by_id[id].shown != entry.shown
        ]
