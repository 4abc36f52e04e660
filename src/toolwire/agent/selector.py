"""Which tools a model is offered: all of a small catalog, or the best of a large one and a way to find more."""

import contextlib
from collections.abc import Iterable

from toolwire.client.session import Session
from toolwire.core import messages
from toolwire.core.call import Call
from toolwire.core.errors import failure, suggest
from toolwire.core.result import Result
from toolwire.core.tool import ToolInfo
from toolwire.core.values import decode, shorten
from toolwire.wire.providers import Exports

_FOUND_AT_ONCE = 8


class ToolSelector:
    def __init__(self, session: Session, capacity: int) -> None:
        self.offered = Exports(())
        self.search_tool: ToolInfo | None = None
        self._session = session
        self._capacity = capacity
        self._all = self.offered
        self._wanted: dict[str, None] = {}
        """Tool ids, from the one that was found or used longest ago."""

    async def refresh(self, question: str | None = None) -> None:
        """Take the list as it is now and, for a new question, its best matches."""
        tools = await self._session.list_tools()
        self.offered = self._all = self._all.updated(tools)
        self.search_tool = None
        if len(tools) <= self._capacity:
            return
        if question is not None:
            self._want(reversed(await self._session.search(question, max(1, self._capacity // 2))))
        name = "search_tools"
        while self._all.find(name):
            name += "_"
        query = {"type": "string", "description": messages.text("agent.search_query")}
        self.search_tool = ToolInfo(
            name=name,
            description=messages.text("agent.search_tool", count=len(tools)),
            input_schema={"type": "object", "properties": {"query": query}, "required": ["query"]},
            effect="read",
        )
        self.offered = Exports([*(tool for tool in tools if tool.id in self._wanted), self.search_tool])

    def find(self, name: str) -> ToolInfo | None:
        """A tool that has left the shelf can still be called."""
        tool = self.offered.find(name) or self._all.find(name)
        if tool is not None and tool is not self.search_tool:
            self._want([tool])
        return tool

    def unknown(self, name: str) -> Result:
        nearest = suggest(name, [self._all.name_of(tool) for tool in self._all.tools])
        message = messages.text("agent.unknown_tool", tool=shorten(name, 200), suggestion=nearest)
        return failure("unknown_tool", message).result(name)

    async def search(self, call: Call) -> Result:
        asked = call.arguments
        with contextlib.suppress(ValueError, RecursionError):
            asked = decode(asked) if isinstance(asked, str) else asked
        query = " ".join(map(str, asked.values())) if isinstance(asked, dict) else str(asked)
        found = await self._session.search(query, min(_FOUND_AT_ONCE, self._capacity - 1))
        self._want(reversed(found))
        tools = [
            {"name": self._all.name_of(tool), "description": shorten(tool.description, 200)} for tool in found
        ]
        return Result(data={"tools": tools}, tool_id=call.tool)

    def _want(self, tools: Iterable[ToolInfo]) -> None:
        for tool in tools:
            self._wanted.pop(tool.id, None)
            self._wanted[tool.id] = None
        while len(self._wanted) >= self._capacity:  # the search tool takes one place
            del self._wanted[next(iter(self._wanted))]
