"""`/metrics`. Every label is a name of ours or of the service's author, so no caller can add a series."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from toolwire.server.readings import Reading, SourceReading
from toolwire.store.counters import BUCKETS_MS

_BOUNDS = [*(floatToGoString(bound / 1000) for bound in BUCKETS_MS), "+Inf"]  # type: ignore[no-untyped-call]


def write_metrics(readings: Sequence[Reading]) -> bytes:
    return generate_latest(_Workers(readings))


class _Workers(Collector):
    """Counters are summed over all workers there have been, and gauges cover those that live."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self._all = readings
        self._living = [reading for reading in readings if reading.is_current]

    def collect(self) -> Iterator[Metric]:
        yield from self._calls()
        yield from self._repairs_and_replays()
        yield from self._sources()
        yield GaugeMetricFamily(
            "toolwire_calls_in_flight",
            "Calls that are running, including writes whose callers have gone.",
            sum(reading.in_flight for reading in self._living),
        )
        yield GaugeMetricFamily(
            "toolwire_store_up",
            "Whether every worker can read and write the store.",
            all(reading.is_store_up for reading in self._living),
        )
        yield CounterMetricFamily(
            "toolwire_dropped_call_records_total",
            "Calls that are counted here but missing from the call log, which was behind.",
            sum(reading.dropped for reading in self._all),
        )

    def _calls(self) -> Iterator[Metric]:
        calls: Counter[tuple[str, str, str]] = Counter()
        buckets: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * len(_BOUNDS))
        milliseconds: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        for reading in self._all:
            for (tool, version, code, bucket), count, total in reading.calls:
                calls[tool, version, str(code)] += count
                buckets[tool, version][bucket] += count
                milliseconds[tool, version].append(total)
        yield _filled(
            CounterMetricFamily(
                "toolwire_calls_total", "Calls by outcome.", labels=["tool", "version", "code"]
            ),
            calls,
        )
        durations = HistogramMetricFamily(
            "toolwire_call_duration_seconds",
            "Time from a call's start to its outcome.",
            labels=["tool", "version"],
        )
        for labels, counts in sorted(buckets.items()):
            # fsum gives the same total in any order, so that it cannot fall by a rounding.
            seconds = math.fsum(milliseconds[labels]) / 1000
            durations.add_metric(labels, list(zip(_BOUNDS, accumulate(counts), strict=True)), seconds)
        yield durations

    def _repairs_and_replays(self) -> Iterator[Metric]:
        repairs: Counter[tuple[str, str]] = Counter()
        replays: Counter[tuple[str]] = Counter()
        for reading in self._all:
            repairs.update(dict(reading.repairs))
            replays.update({(tool,): count for tool, count in reading.replays.items()})
        yield _filled(
            CounterMetricFamily(
                "toolwire_repairs_total", "Repairs made to arguments.", labels=["tool", "rule"]
            ),
            repairs,
        )
        yield _filled(
            CounterMetricFamily(
                "toolwire_replays_total", "Resends answered from the store.", labels=["tool"]
            ),
            replays,
        )

    def _sources(self) -> Iterator[Metric]:
        seen: defaultdict[tuple[str, str], list[SourceReading]] = defaultdict(list)
        for reading in self._living:
            for source in reading.sources:
                seen[source.name, source.kind].append(source)
        labels = ["source", "kind"]
        yield _filled(
            GaugeMetricFamily(
                "toolwire_source_up", "Whether the source is up in every worker.", labels=labels
            ),
            {source: all(view.is_up for view in views) for source, views in seen.items()},
        )
        yield _filled(
            GaugeMetricFamily(
                "toolwire_source_tools", "The fewest tools that a worker has of it.", labels=labels
            ),
            {source: min(view.tools for view in views) for source, views in seen.items()},
        )


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[Any, int]) -> Metric:
    for labels, value in sorted(values.items()):
        family.add_metric(labels, value)
    return family
