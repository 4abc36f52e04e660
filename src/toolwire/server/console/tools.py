"""The list of tools, and a tool's activity and definition."""

import math
from typing import Any

from toolwire.core.versions import ToolVersions
from toolwire.schema.lint import lint
from toolwire.schema.params import summarise_parameters
from toolwire.server.console.charts import PERIODS, activity_of
from toolwire.server.console.releases import release_of
from toolwire.server.console.visit import Page, Refusal, Visit
from toolwire.service.compiled_tool import CompiledTool
from toolwire.store.counters import REFUSED
from toolwire.store.statistics import Summary

_A_PAGE = 30


def search(visit: Visit) -> Page:
    words = visit.query.get("q", "").casefold().split()[:10]
    entries = visit.service.catalog.entries()
    ranked = []
    for versions in entries:
        names = f"{versions.id} {versions.stable.name}".casefold()
        rest = [word for word in words if word not in names]
        description = versions.stable.description.casefold() if rest else ""
        if all(word in description for word in rest):
            ranked.append((len(rest), versions.stable.name, versions.id, versions))
    ranked.sort(key=lambda entry: entry[:3])
    pages = max(1, math.ceil(len(ranked) / _A_PAGE))
    page = min(visit.number("page") or 1, pages)
    shown = [entry[-1] for entry in ranked[(page - 1) * _A_PAGE : page * _A_PAGE]]
    summaries = visit.store.statistics.by_tool(PERIODS["24h"].lookback, [versions.id for versions in shown])
    rows = [(versions, summaries.get(versions.id) or Summary()) for versions in shown]
    return Page(
        "tools", {"rows": rows, "found": len(ranked), "total": len(entries), "page": page, "pages": pages}
    )


def find(visit: Visit) -> tuple[ToolVersions[CompiledTool], CompiledTool]:
    """The tool that the address names, in the version that it names or else the stable one."""
    word = visit.query.get("id", "")
    versions = visit.service.catalog.find(word)
    tool = versions.by_version.get(visit.query.get("version", versions.stable.version)) if versions else None
    if versions is None or tool is None:
        raise Refusal(404, "This service has no such tool", f"{word} {visit.query.get('version', '')}")
    return versions, tool


def activity(visit: Visit) -> Page:
    versions, tool = find(visit)
    statistics, seen = visit.store.statistics, activity_of(visit, versions.id)
    by_version = (
        statistics.by_version(seen.period.lookback, versions.id) if len(versions.by_version) > 1 else {}
    )
    values: dict[str, Any] = {
        "versions": versions,
        "tool": tool,
        "periods": PERIODS,
        "activity": seen,
        "release": release_of(visit.store, versions),
        "summaries": {version: by_version.get(version) or Summary() for version in versions.by_version},
        "mistakes": statistics.mistakes(seen.period.seconds, versions.id, limit=10),
        "refused": REFUSED,
    }
    return Page("tool_activity", values)


def definition(visit: Visit) -> Page:
    versions, tool = find(visit)
    values = {
        "versions": versions,
        "tool": tool,
        "parameters": summarise_parameters(tool.input_schema),
        "findings": sorted(lint([tool]), key=lambda finding: finding.severity),
    }
    return Page("tool_schema", values)
