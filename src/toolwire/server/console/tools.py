"""The list of tools, and a tool's activity and definition."""

import math
from typing import Any

from toolwire.core.family import Family
from toolwire.schema.lint import lint
from toolwire.schema.params import summarise_parameters
from toolwire.server.console.charts import PERIODS, activity_of
from toolwire.server.console.releases import release_of
from toolwire.server.console.visit import Page, Refusal, Visit
from toolwire.service.served import Served
from toolwire.store.statistics import Summary
from toolwire.store.tally import REFUSED

_A_PAGE = 30


def search(visit: Visit) -> Page:
    words = visit.query.get("q", "").casefold().split()[:10]
    families = visit.service.catalog.families()
    ranked = []
    for family in families:
        names = f"{family.id} {family.stable.name}".casefold()
        rest = [word for word in words if word not in names]
        description = family.stable.description.casefold() if rest else ""
        if all(word in description for word in rest):
            ranked.append((len(rest), family.stable.name, family.id, family))
    ranked.sort(key=lambda entry: entry[:3])
    pages = max(1, math.ceil(len(ranked) / _A_PAGE))
    page = min(visit.number("page") or 1, pages)
    shown = [entry[-1] for entry in ranked[(page - 1) * _A_PAGE : page * _A_PAGE]]
    summaries = visit.store.statistics.by_tool(PERIODS["24h"].lookback, [family.id for family in shown])
    rows = [(family, summaries.get(family.id) or Summary()) for family in shown]
    return Page(
        "tools", {"rows": rows, "found": len(ranked), "total": len(families), "page": page, "pages": pages}
    )


def find(visit: Visit) -> tuple[Family[Served], Served]:
    """The tool that the address names, in the version that it names or else the stable one."""
    word = visit.query.get("id", "")
    family = visit.service.catalog.find(word)
    tool = family.versions.get(visit.query.get("version", family.stable.version)) if family else None
    if family is None or tool is None:
        raise Refusal(404, "This service has no such tool", f"{word} {visit.query.get('version', '')}")
    return family, tool


def activity(visit: Visit) -> Page:
    family, tool = find(visit)
    statistics, seen = visit.store.statistics, activity_of(visit, family.id)
    by_version = statistics.by_version(seen.period.lookback, family.id) if len(family.versions) > 1 else {}
    values: dict[str, Any] = {
        "family": family,
        "tool": tool,
        "periods": PERIODS,
        "activity": seen,
        "release": release_of(visit.store, family),
        "summaries": {version: by_version.get(version) or Summary() for version in family.versions},
        "mistakes": statistics.mistakes(seen.period.seconds, family.id, limit=10),
        "refused": REFUSED,
    }
    return Page("tool_activity", values)


def definition(visit: Visit) -> Page:
    family, tool = find(visit)
    values = {
        "family": family,
        "tool": tool,
        "parameters": summarise_parameters(tool.input_schema),
        "findings": sorted(lint([tool]), key=lambda finding: finding.severity),
    }
    return Page("tool_schema", values)
