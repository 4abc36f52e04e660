import math
import random
import time

import pytest

from toolwire.store.calls import LogEntry
from toolwire.store.statistics import DAY, HOUR, CountedCall
from toolwire.store.store import Store

chance = random.Random(185)
DURATIONS = {
    "one call": [37.0],
    "steady": [106.0] * 50,
    "under every bound": [0.02, 0.03, 0.04],
    "past every bound": [90_000.0, 95_000.0, 200_000.0],
    "a few slow ones": [chance.gauss(1100, 10) for _ in range(490)] + [2400.0] * 10,
    "hits and misses": [chance.gauss(110 if n % 5 < 3 else 240, 2) for n in range(500)],
    "even": [chance.uniform(260, 490) for _ in range(500)],
    "long tail": [chance.lognormvariate(math.log(120), 0.45) for _ in range(1000)],
}


def test_percentiles_are_near_the_measured_ones_however_the_durations_lie(store):
    opened = Store(store)
    for half in (0, 1):  # the second flush adds to the rows of the first
        for tool, durations in DURATIONS.items():
            for ms in durations[half::2]:
                counted = CountedCall(tool, "1")
                opened.calls.add(LogEntry(time.time(), "", "", "", "", tool, "1", 20000, ms, "", "", counted))
        opened.calls.flush()
    summaries = [opened.statistics.by_tool(seconds, list(DURATIONS)) for seconds in (HOUR, DAY)]
    busiest = opened.statistics.busiest_tools(HOUR, 2)
    opened.close()
    assert busiest == ["long tail", "a few slow ones"]
    for tool, durations in DURATIONS.items():
        for percent in (50, 95, 99):
            measured = sorted(durations)[math.ceil(len(durations) * percent / 100) - 1]
            estimates = [summary[tool].percentile_ms(percent) for summary in summaries]
            assert estimates == pytest.approx([measured] * 2, rel=0.08), (tool, percent)
