"""A write is never torn, and never run again because of what happened inside it."""

import asyncio
import threading

import pytest

from tests.support import echo_tool, eventually, invoke, item, service_of, serving
from toolwire import Call, Context, Limits, Service, ToolError
from toolwire.service.replays import settle


@pytest.mark.parametrize("kind", ["async", "def"])
async def test_a_write_runs_to_its_end_past_its_grace_and_then_settles_its_claim(connect, kind):
    service, release, steps = Service(limits=Limits(write_grace=0.02)), threading.Event(), []

    def blocking() -> str:
        steps.append("debit")
        release.wait(20)
        steps.append("credit")
        return "done"

    async def awaiting() -> str:
        steps.append("debit")
        await eventually(release.is_set)
        steps.append("credit")
        return "done"

    service.tool(blocking if kind == "def" else awaiting, name="transfer")
    access = await connect(service)
    assert (await access.call("transfer", timeout=0.3, idempotency_key="k")).error.retryable
    await eventually(service.store.unknowns.all)
    release.set()
    await eventually(lambda: not service.calls_in_flight)
    assert (await access.call("transfer", idempotency_key="k")).data == {"result": "done"}
    assert steps == ["debit", "credit"]


@pytest.mark.parametrize(("effect", "retryable"), [("read", True), ("idempotent", True), ("write", False)])
async def test_a_callers_timeout_cannot_extend_the_tools_and_only_a_write_is_then_unsafe(effect, retryable):
    service, release = Service(), asyncio.Event()

    @service.tool(effect=effect, timeout=0.2)
    async def slow() -> None:
        await release.wait()

    async with serving(service) as url:
        [result] = await asyncio.wait_for(invoke(url, item("slow", timeout=600)), 10)
        release.set()
    assert (result["errorDetail"]["reason"], result["errorDetail"]["retryable"]) == ("deadline", retryable)


@pytest.mark.parametrize("effect", ["read", "idempotent"])
async def test_a_stated_key_decides_whatever_the_effect(connect, effect):
    service, release, runs = Service(), asyncio.Event(), []

    @service.tool(effect=effect)
    async def send_sms() -> int:
        await release.wait()
        runs.append(1)
        return len(runs)

    access = await connect(service)
    assert (await access.call("send_sms", timeout=0.3, idempotency_key="k")).error.reason == "deadline"
    release.set()
    assert (await access.call("send_sms", idempotency_key="k")).replayed
    assert runs == [1]
    assert [(await access.call("send_sms")).data["result"] for _ in range(2)] == [2, 3]


def checkout(**limits):
    service = Service(limits=Limits(**limits))
    service.charges, service.keys, service.gate = [], [], asyncio.Event()

    @service.tool(timeout=0.3)
    async def charge(cents: int, ctx: Context) -> int:
        service.charges.append(cents)
        service.keys.append(ctx.idempotency_key)
        if cents == 0:
            await service.gate.wait()
        return cents

    @service.tool(effect="read")
    async def price(cents: int) -> int:
        return cents

    @service.tool
    async def order(steps: list, ctx: Context, then: str = "") -> list:
        results = [await ctx.call(tool, {"cents": cents}) for tool, cents in steps]
        if then == "wait":
            await service.gate.wait()
        elif then:
            raise ToolError("The warehouse is busy.", retryable=True)
        return [result.replayed for result in results]

    return service


@pytest.mark.parametrize(
    ("step", "executed", "retryable", "charges"),
    [
        (("charge", 5), "yes", False, [5]),
        (("charge", 0), "unknown", False, [0]),
        (("charge", "many"), "no", True, []),
        (("price", 5), "no", True, []),
    ],
)
async def test_a_call_that_made_a_nested_write_is_never_run_again(
    connect, step, executed, retryable, charges
):
    service = checkout()
    access = await connect(service, retries=1)
    for _ in range(2):
        result = await access.call("order", {"steps": [step], "then": "fail"}, idempotency_key="k")
        assert (result.error.executed, result.error.retryable) == (executed, retryable)
    service.gate.set()
    assert service.charges == charges


async def test_nested_writes_keep_their_keys_when_an_operator_has_the_parent_run_again(connect):
    service = checkout(write_grace=0.02)
    access, arguments = await connect(service), {"steps": [("charge", 5), ("charge", 5)], "then": "wait"}
    await access.call("order", arguments, idempotency_key="k", timeout=0.5)
    [unknown] = await eventually(service.store.unknowns.all)
    settle(service.store, unknown.id, ran=False)
    stale_gate, service.gate = service.gate, asyncio.Event()
    service.gate.set()
    assert (await access.call("order", arguments, idempotency_key="k")).data == [True, True]
    assert (await access.call("order", arguments)).data == [False, False]
    stale_gate.set()
    assert service.charges == [5] * 4
    assert len(set(service.keys)) == 4


async def test_a_tool_that_repeats_a_nested_write_after_its_deadline_adopts_it_and_no_other_call_does(
    connect,
):
    service = checkout()
    access = await connect(service)
    await access.call("order", {"steps": [("charge", 0)] * 2})
    assert service.charges == [0]
    await access.call("order", {"steps": [("charge", 0)]})
    service.gate.set()
    assert service.charges == [0, 0]


@pytest.mark.parametrize(
    "options", [{"field": None}, {"reason": 1002}, {"reason": None}, {"reason": "\ud800"}]
)
async def test_whatever_a_tool_error_holds_is_replayed(connect, options):
    service = Service()

    @service.tool
    def book() -> None:
        raise ToolError("Sold out.", **options)

    access = await connect(service)
    first, again = await access.batch([Call("book", idempotency_key="k")] * 2)
    assert (again.replayed, again.code, again.error) == (True, 50001, first.error)


async def test_writes_that_never_end_stop_only_their_own_tool(connect):
    service, release = (
        service_of(echo_tool(), limits=Limits(calls_in_flight=2, write_grace=0.01)),
        asyncio.Event(),
    )

    @service.tool(timeout=0.2)
    async def hang(number: int) -> None:
        await release.wait()

    access = await connect(service, retries=0)
    await access.batch([Call("hang", {"number": number}) for number in range(2)], parallel=True)
    await eventually(lambda: len(service.store.unknowns.all()) == 2)
    assert (await access.call("echo")).success
    assert (await access.call("hang", {"number": 2})).error.reason == "overloaded"
    release.set()
    await eventually(lambda: not service.calls_in_flight)
    assert (await access.call("hang", {"number": 2})).success
