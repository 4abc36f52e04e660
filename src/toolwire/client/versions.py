"""A session's own versions of the tools that are in a canary. Its `Access` lists under another session id."""

import contextlib
import dataclasses

from toolwire.client.directory import Directory, Entry
from toolwire.client.link import Link
from toolwire.core.errors import Failure
from toolwire.core.tool import ToolInfo


class Versions:
    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._listed: dict[str, Entry] = {}
        """By shown id. The session keeps these until it lists again or their canary ends."""

    async def listed(self, directory: Directory, tools: list[ToolInfo]) -> list[ToolInfo]:
        """`tools` as this session gets them. Only while there is a canary does that take a request."""
        by_link: dict[Link, dict[str, Entry]] = {}
        for tool in tools:
            if tool.canary is not None and (entry := directory.find(tool.id)) and self._differs(entry):
                by_link.setdefault(entry.link, {})[entry.tool.id] = entry
        own: dict[str, Entry] = {}
        for link, entries in by_link.items():
            own |= {one.shown.id: self._listed.get(one.shown.id, one) for one in entries.values()}
            # As with any list, the last one stays while the service is down.
            with contextlib.suppress(Failure):
                for tool in (await link.toolset.listing(list(entries), self._session_id)).tools:
                    if entry := entries.get(tool.id):
                        name = tool.name if entry.shown.name == entry.tool.name else entry.shown.name
                        own[entry.shown.id] = Entry(
                            link, tool, dataclasses.replace(tool, id=entry.shown.id, name=name)
                        )
        self._listed |= own
        return [own[tool.id].shown if tool.id in own else tool for tool in tools] if own else tools

    def to_call(self, entry: Entry) -> Entry:
        """Pinned to what the session was shown. If it was shown nothing, the service chooses."""
        if not self._differs(entry):
            self._listed.pop(entry.shown.id, None)
            return entry
        listed = self._listed.get(entry.shown.id)
        return entry._replace(tool=listed.tool if listed else unpinned(entry.tool))

    def _differs(self, entry: Entry) -> bool:
        return entry.tool.canary is not None and entry.link.session_id != self._session_id


def unpinned(tool: ToolInfo) -> ToolInfo:
    return dataclasses.replace(tool, version="")
