"""Order, deadlines, threads and versions."""

import asyncio
import threading

import pytest

from tests.support import echo_tool, eventually, service_of
from toolwire import Call, Limits, Service


def recording_service(events):
    service = Service()

    async def step(label: str):
        events.append(f"+{label}")
        await asyncio.sleep(0.02)
        events.append(f"-{label}")

    service.tool(name="read", effect="read")(step)
    service.tool(name="write")(step)
    return service


def steps(*pairs):
    return [Call(tool, {"label": label}) for tool, label in pairs]


async def test_reads_run_together_and_writes_in_turn(connect):
    events = []
    access = await connect(recording_service(events))
    calls = steps(("read", "a"), ("read", "b"), ("write", "c"), ("write", 1j), ("write", "d"), ("read", "e"))
    calls[3].arguments = {}
    results = await access.batch(calls)
    assert [result.success for result in results] == [True, True, True, False, True, True]
    assert events[:2] == ["+a", "+b"] and events[4:] == ["+c", "-c", "+d", "-d", "+e", "-e"]


async def test_parallel_runs_all_at_once(connect):
    service, everyone = Service(), asyncio.Barrier(40)

    @service.tool(timeout=10)
    async def meet() -> int:
        return await everyone.wait()

    results = await (await connect(service)).batch([Call("meet")] * 40, parallel=True)
    assert {result.unwrap()["result"] for result in results} == set(range(40))


async def test_a_read_is_cancelled_at_its_deadline(connect):
    service, cancelled = Service(), asyncio.Event()

    @service.tool(effect="read", timeout=0.05)
    async def hang():
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    result = await (await connect(service)).call("hang", timeout=30)
    assert (result.code, result.error.reason, result.error.retryable) == (50002, "deadline", True)
    await asyncio.wait_for(cancelled.wait(), 10)


async def test_a_write_outlives_its_deadline_and_holds_back_later_items(connect):
    events, release = [], asyncio.Event()
    service = recording_service(events)

    @service.tool(timeout=0.05)
    async def slow():
        await release.wait()
        events.append("finished")

    results = await (await connect(service)).batch([Call("slow"), *steps(("write", "a"), ("read", "b"))])
    assert [(result.error.reason, result.error.executed) for result in results] == [
        ("deadline", "unknown"),
        ("dependency_failed", "no"),
        ("dependency_failed", "no"),
    ]
    release.set()
    await eventually(lambda: events == ["finished"])


async def test_a_tool_that_swallows_cancellation_cannot_delay_its_answer(connect):
    service, release = Service(), asyncio.Event()

    @service.tool(effect="read", timeout=0.05)
    async def stubborn():
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            await release.wait()

    assert (await (await connect(service)).call("stubborn")).code == 50002
    release.set()


async def test_a_blocked_tool_holds_up_only_itself(connect):
    service, release, began = Service(limits=Limits(threads_per_tool=2)), threading.Event(), []

    @service.tool(timeout=0.5)
    def block():
        began.append(1)
        release.wait(30)

    @service.tool
    def quick() -> str:
        return "free"

    access = await connect(service)
    results = await access.batch([Call("block")] * 6, parallel=True)
    assert sorted(result.error.executed for result in results) == ["no"] * 4 + ["unknown"] * 2
    assert (await access.call("quick")).data == {"result": "free"}
    release.set()
    assert (await access.call("block", idempotency_key="new")).success
    assert len(began) == 3


@pytest.mark.parametrize(("asked", "ran"), [(None, "1.10"), ("1.9", "1.9")])
async def test_the_highest_version_is_current_and_older_ones_can_be_pinned(connect, asked, ran):
    access = await connect(service_of(echo_tool(version="1.10"), echo_tool(version="1.9")))
    assert [tool.version for tool in await access.list_tools()] == ["1.10"]
    assert (await access.call("echo", version=asked)).version == ran
    assert (await access.call("echo", version="1.1")).error.reason == "unknown_version"


async def test_an_unknown_tool_gets_the_nearest_name(connect):
    result = await (await connect(service_of(echo_tool("add_schedule")))).call("addSchedule")
    assert (result.code, result.error.reason) == (40001, "unknown_tool")
    assert "Did you mean 'add_schedule'?" in result.message
