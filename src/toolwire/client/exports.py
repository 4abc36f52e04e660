"""A session's tools in a model loop that is not ours."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from toolwire.core.call import Call
from toolwire.core.errors import ConfigError, failure
from toolwire.core.result import CallError, Result
from toolwire.core.tool import ToolInfo
from toolwire.core.values import JsonObject
from toolwire.wire.providers import Exports, Format
from toolwire.wire.providers.formats import check_format, read_reply, write_answers
from toolwire.wire.tool_calls import ToolCall

if TYPE_CHECKING:
    from toolwire.client.session import Session

logger = logging.getLogger("toolwire")

MAX_TOOLS = 128


class Exporter:
    """Keeps a session's conversions from one turn to the next."""

    def __init__(self) -> None:
        self._exports = Exports([])

    async def export(
        self, session: "Session", format: Format, strict: bool, tools: Iterable[ToolInfo] | None
    ) -> list[JsonObject]:
        check_format(format, strict)
        only = None if tools is None else list(tools)
        if only and not all(isinstance(tool, ToolInfo) for tool in only):
            raise ConfigError("tools takes descriptions from list_tools() or search(), not names.")
        exports = await self._current(session)
        if (count := len(exports.tools if only is None else only)) > MAX_TOOLS:
            logger.warning(
                "All %d tools are exported, but providers may refuse more than %d in a request. "
                "Choose some with export(..., tools=await access.search(query)).",
                count,
                MAX_TOOLS,
            )
        return exports.definitions(format, strict=strict, only=only)

    async def run_tool_calls(self, session: "Session", reply: object) -> list[JsonObject]:
        format, calls, cut_off = read_reply(reply)
        if cut_off:
            results = [failure("malformed_request", cut_off).result()] * len(calls)
            exports = self._exports
        else:
            exports, results = await self._run(session, calls)
        return write_answers(format, [exports.answer(*pair) for pair in zip(calls, results, strict=True)])

    async def _run(self, session: "Session", calls: list[ToolCall]) -> tuple[Exports, list[Result]]:
        if not calls:
            return self._exports, []
        try:
            exports = await self._current(session)
        except CallError as unlisted:
            return self._exports, [unlisted.result] * len(calls)

        def restored(call: ToolCall) -> Call:
            if tool := exports.find(call.name):
                return Call(tool.id, exports.restore(tool, call.arguments))
            return Call(call.name, call.arguments)

        return exports, await session.batch(map(restored, calls))

    async def _current(self, session: "Session") -> Exports:
        tools = await session.list_tools()
        self._exports = self._exports.updated(tools)
        return self._exports
