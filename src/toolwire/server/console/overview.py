"""The first page, and the health of a gateway's sources."""

from toolwire.server.console.charts import PERIODS, activity_of
from toolwire.server.console.releases import release_of
from toolwire.server.console.visit import Page, Visit

_ROWS = 6


def show(visit: Visit) -> Page:
    store, catalog = visit.store, visit.service.catalog
    activity = activity_of(visit)
    # A month of counts for each busy tool would take longer to read than all the rest of the page.
    recent = min(activity.period, PERIODS["24h"], key=lambda period: period.seconds)
    summaries = store.statistics.by_tool(recent.lookback, store.calls.busiest_tools(_ROWS))
    entries = catalog.entries()
    values = {
        "periods": PERIODS,
        "activity": activity,
        "recent": recent,
        "busiest": sorted(summaries.items(), key=lambda pair: -pair[1].calls),
        "failures": store.calls.find(limit=_ROWS, failed=True),
        "canaries": [release_of(visit.store, versions) for versions in entries if versions.canaries][:_ROWS],
        "unknowns": len(store.unknowns.all()),
        "sources_down": sum(source.state == "down" for source in visit.service.sources),
        "dropped": store.calls.total_dropped(),
        "tool_count": len(entries),
    }
    return Page("overview", values)


def sources(visit: Visit) -> Page:
    return Page("sources", {"sources": sorted(visit.service.sources, key=lambda one: one.state == "up")})
