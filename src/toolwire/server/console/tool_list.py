"""The console's list of tools, and its search."""

import math
from collections.abc import Sequence

from toolwire.core.tool import ToolInfo
from toolwire.core.versions import ToolVersions
from toolwire.server.console.charts import PERIODS
from toolwire.server.console.request import ConsoleRequest, Page, Refusal, in_thread
from toolwire.service.compiled_tool import CompiledTool
from toolwire.store.statistics import Summary

_TOOLS_PER_PAGE = 30
_BEST_RANKED = 30
_MAX_WORDS = 10


async def show(request: ConsoleRequest) -> Page:
    entries, query = request.service.catalog.entries(), request.query.get("q", "").strip()
    listed = entries
    if name := request.query.get("source"):
        source = next((source for source in request.service.sources if source.name == name), None)
        if source is None:
            raise Refusal(404, "This service has no such source", name)
        listed = request.service.catalog.entries(source.tool_ids)
    ranked: list[ToolInfo] = []
    if query:
        # The index always holds every tool, so that going from source to source does not rebuild it.
        limit = _BEST_RANKED + len(entries) - len(listed)
        ranked = await request.searcher.search([versions.stable for versions in entries], query, limit)
    return await in_thread(_page, request, listed, ranked, len(entries))


def _page(
    request: ConsoleRequest, listed: list[ToolVersions[CompiledTool]], ranked: list[ToolInfo], total: int
) -> Page:
    found = _matches(listed, request.query.get("q", ""), ranked)
    pages = max(1, math.ceil(len(found) / _TOOLS_PER_PAGE))
    page = min(request.number("page") or 1, pages)
    shown = found[(page - 1) * _TOOLS_PER_PAGE : page * _TOOLS_PER_PAGE]
    summaries = request.store.statistics.by_tool(PERIODS["24h"].lookback, [versions.id for versions in shown])
    rows = [(versions, summaries.get(versions.id) or Summary()) for versions in shown]
    down = {id for source in request.service.sources if source.state == "down" for id in source.tool_ids}
    values = {"rows": rows, "down": down, "found": len(found), "total": total, "page": page, "pages": pages}
    return Page("tools", values)


def _matches(
    listed: Sequence[ToolVersions[CompiledTool]], query: str, ranked: Sequence[ToolInfo]
) -> list[ToolVersions[CompiledTool]]:
    """First the tools that hold every word as it was typed, even half a name, and then the others that rank best."""
    words, ids = query.casefold().split()[:_MAX_WORDS], {versions.id for versions in listed}
    best = [tool.id for tool in ranked if tool.id in ids][:_BEST_RANKED]
    ranks = {id: rank for rank, id in enumerate(best)}
    found = []
    for versions in listed:
        names = f"{versions.id} {versions.stable.name}".casefold()
        rest = [word for word in words if word not in names]
        description = versions.stable.description.casefold() if rest else ""
        is_literal = all(word in description for word in rest)
        if is_literal or versions.id in ranks:
            closeness = len(rest) if is_literal else math.inf
            found.append((closeness, ranks.get(versions.id, len(ranks)), versions.stable.name, versions))
    return [match[-1] for match in sorted(found, key=lambda match: match[:-1])]
