import asyncio
import os
import signal
import sqlite3

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import (
    echo_tool,
    eventually,
    free_port,
    http,
    invoke,
    item,
    key_for,
    served,
    service_of,
    serving,
    write,
)
from toolwire import Service
from toolwire.gateway.gateway import Gateway

NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}


class Scrape:
    def __init__(self, answer):
        assert answer.status == 200, answer.body
        assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        families = text_string_to_metric_families(answer.body.decode())
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels, or `None` if there are none."""
        values = [
            sample.value
            for sample in self.samples
            if sample.name == f"toolwire_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None


async def scrape(url):
    return Scrape(await http(f"{url}/metrics"))


async def reads(url, name, value, **labels):
    async def holds():
        return (await scrape(url))(name, **labels) == value

    await eventually(holds)


async def test_calls_are_counted_by_outcome_with_their_repairs_and_replays():
    async with serving(service_of(echo_tool("计数", NUMBER, version="2.0"))) as url:
        keyed = item("计数", {"n": 1}, idempotencyKey="k")
        results = await invoke(url, keyed, keyed, item("计数", {"n": "2"}), item("计数", {"n": "many"}))
        metric = await scrape(url)
    assert metric("calls_total", tool="计数", code="20000") == 3
    assert metric("calls_total", tool="计数", version="2.0", code="40001") == 1
    assert metric("replays_total", tool="计数") == 1
    assert metric("repairs_total", tool="计数", rule=results[2]["corrections"][0]["rule"]) == 1
    assert metric("repairs_total") == 1
    assert metric("call_duration_seconds_count") == metric("call_duration_seconds_bucket", le="60.0") == 4
    costs = [result["costTime"] for result in results]
    assert metric("call_duration_seconds_sum") == pytest.approx(sum(costs) / 1000)
    assert metric("call_duration_seconds_bucket", le="0.001") == sum(cost <= 1 for cost in costs)
    assert (metric("store_up"), metric("dropped_call_records_total")) == (1, 0)


async def test_no_word_of_a_caller_becomes_a_label():
    async with serving(service_of(echo_tool(schema=NUMBER))) as url:
        for number in range(20):
            word = f"madeup{number}"
            items = [item(word), item("echo", toolVersion=word), item("echo", {word: word}, requestId=word)]
            await invoke(url, *items, sessionId=word)
        answer = await http(f"{url}/metrics")
    assert b"madeup" not in answer.body
    assert Scrape(answer)("calls_total", tool="(unknown)") == 20
    assert Scrape(answer)("calls_total") == 60


async def test_a_write_past_its_deadline_stays_in_flight_and_counts_once():
    service, release = Service(), asyncio.Event()

    @service.tool(timeout=0.05)
    async def slow():
        await release.wait()

    async with serving(service) as url:
        await invoke(url, item("slow"))
        assert (await scrape(url))("calls_in_flight") == 1
        release.set()
        await reads(url, "calls_in_flight", 0)
        metric = await scrape(url)
    assert metric("calls_total") == metric("calls_total", code="50002") == 1


async def test_only_operators_and_the_anonymous_are_admitted():
    service = service_of(echo_tool())
    async with serving(service) as url, serving(service, no_auth=True) as open_url:
        assert (await http(f"{url}/metrics")).status == 200
        assert (await http(f"{url}/metrics", headers={"X-Forwarded-For": "192.0.2.1"})).status == 401
        keys = [None, "wrong", key_for(service, "shop", "admin"), key_for(service, "ops", operator=True)]
        assert [(await http(f"{url}/metrics", key=key)).status for key in keys] == [401, 401, 403, 200]
        assert (await http(f"{open_url}/metrics")).status == 200


async def test_a_source_is_reported_down_and_then_up(tmp_path):
    port = free_port()
    settings = write(tmp_path / "toolwire.toml", f'[sources.up]\ngbz185 = "http://127.0.0.1:{port}"')
    async with Gateway(settings) as gateway, serving(gateway) as url:
        assert (await scrape(url))("source_up", source="up", kind="gbz185") == 0
        async with serving(service_of(echo_tool()), port):
            await reads(url, "source_up", 1, source="up")
            assert (await scrape(url))("source_tools", source="up") == 1


async def test_a_store_that_cannot_be_read_is_reported(tmp_path):
    async with serving(service_of(echo_tool(), store=tmp_path / "store.db")) as url:
        database = sqlite3.connect(tmp_path / "store.db", isolation_level=None)
        database.execute("ALTER TABLE toolwire_meta RENAME TO hidden")
        await reads(url, "store_up", 0)
        database.execute("ALTER TABLE hidden RENAME TO toolwire_meta")
        database.close()
        await reads(url, "store_up", 1)


WORKER = """
import asyncio, os
from toolwire import Service
service = Service()
@service.tool(effect="read")
async def pid() -> int:
    return os.getpid()
@service.tool(timeout=0.05)
async def hang():
    await asyncio.sleep(60)
"""


async def test_any_worker_gives_the_sum_and_a_death_takes_no_count_away(tmp_path):
    with served(write(tmp_path / "tools.py", WORKER), "--workers", 2) as process:
        url, pids = process.url, []

        async def both_have_answered():
            results = await asyncio.gather(*(invoke(url, item("pid")) for _ in range(8)))
            pids.extend(result["toolOutputParam"]["result"] for [result] in results)
            return len(set(pids)) == 2

        await eventually(both_have_answered)
        last, _ = await invoke(url, item("pid"), item("hang"))
        await reads(url, "calls_total", len(pids) + 2)
        assert (await scrape(url))("calls_in_flight") == 1
        os.kill(last["toolOutputParam"]["result"], signal.SIGKILL)
        await eventually(lambda: "is replaced" in process.log)

        async def only_its_gauge_is_gone():
            metric = await scrape(url)
            assert metric("calls_total") == metric("call_duration_seconds_count") == len(pids) + 2
            return metric("calls_in_flight") == 0

        await eventually(only_its_gauge_is_gone)
        await invoke(url, item("pid"))
        await reads(url, "calls_total", len(pids) + 3)
