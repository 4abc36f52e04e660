"""The geometry of the charts, in percent of the plot, so that a template can draw them at any size."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from toolwire.server.console.rendering import duration
from toolwire.server.console.request import ConsoleRequest
from toolwire.store.statistics import DAY, HOUR, MINUTE, Statistics, Summary


class Period(NamedTuple):
    name: str
    seconds: int
    column_seconds: int
    clock: str

    @property
    def lookback(self) -> int:
        """The statistics add the step that is under way."""
        return self.seconds - Statistics.step(self.seconds)


PERIODS = {
    "1h": Period("1 hour", HOUR, MINUTE, "%H:%M"),
    "24h": Period("24 hours", DAY, HOUR, "%H:%M"),
    "7d": Period("7 days", 7 * DAY, 3 * HOUR, "%m-%d"),
    "30d": Period("30 days", 30 * DAY, 12 * HOUR, "%m-%d"),
}


class Column(NamedTuple):
    at: int
    summary: Summary


class Bar(NamedTuple):
    series: str
    column: int
    top: float
    height: float


class Chart(NamedTuple):
    ticks: list[str]
    """From the top."""
    bars: Sequence[Bar] = ()
    paths: Sequence[tuple[str, str]] = ()


class Activity(NamedTuple):
    period: Period
    total: Summary
    columns: list[Column]
    volume: Chart
    errors: Chart
    latency: Chart


def period_of(request: ConsoleRequest) -> Period:
    return PERIODS.get(request.query.get("period", ""), PERIODS["1h"])


def activity_of(request: ConsoleRequest, tool: str | None = None) -> Activity:
    period = period_of(request)
    step, width = Statistics.step(period.seconds), period.column_seconds
    start = (int(time.time()) // step + 1) * step - period.seconds
    columns = [Column(at, Summary()) for at in range(start, start + period.seconds, width)]
    total = Summary()
    for index, summary in request.store.statistics.over_time(period.lookback, start, width, tool).items():
        # Another replica's clock may put a call just outside.
        columns[min(max(index, 0), len(columns) - 1)].summary.include(summary)
        total.include(summary)
    summaries = [column.summary for column in columns]
    errors = [
        {"tool": s.tool_errors, "business": s.business_errors, "caller": s.caller_errors} for s in summaries
    ]
    volume = [{"volume": summary.calls} for summary in summaries]
    return Activity(period, total, columns, _stacked(volume), _stacked(errors), _latency(summaries))


def _stacked(columns: Sequence[dict[str, int]]) -> Chart:
    ceiling, ticks = _scale((sum(column.values()) for column in columns), 2, _compact)
    bars = []
    for index, column in enumerate(columns):
        top = 100.0
        for series, calls in column.items():
            if calls:
                height = max(100 * calls / ceiling, 0.8)
                top -= height
                bars.append(Bar(series, index, round(top, 2), round(height, 2)))
    return Chart(ticks, bars)


def _latency(summaries: Sequence[Summary]) -> Chart:
    series = {
        f"p{percent}": [summary.percentile_ms(percent) for summary in summaries] for percent in (95, 50)
    }
    ceiling, ticks = _scale((ms or 0 for ms in series["p95"]), 1, duration)
    paths = []
    for name, values in series.items():
        steps = []
        for index, (before, ms) in enumerate(zip([None, *values], values, strict=False)):
            if ms is not None:
                point = f"{100 * (index + 0.5) / len(values):.2f} {100 - 100 * ms / ceiling:.2f}"
                steps.append(f"M{point}h.01" if before is None else f"L{point}")  # a lone point is a dot
        paths.append((name, "".join(steps)))
    return Chart(ticks, paths=paths)


def _scale(values: Iterable[float], least: float, show: Callable[[float], str]) -> tuple[float, list[str]]:
    """A round ceiling whose half is round too."""
    highest = max(least, *values)
    power = 10 ** math.floor(math.log10(highest))
    ceiling = next(
        step * power for step in (1, 2, 3 if power > 1 else 4, 4, 6, 8, 10) if step * power >= highest
    )
    return ceiling, [show(ceiling), show(ceiling / 2), "0"]


def _compact(number: float) -> str:
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.3g}{unit}"
    return f"{number:.3g}"
