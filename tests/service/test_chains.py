"""Calls that build on one another: chains, context and nesting."""

import asyncio
import datetime
from typing import Annotated

import pytest
from pydantic import Field, SecretStr

from tests.support import echo_tool, invoke, item, key_for, logged, service_of, serving
from toolwire import Access, Call, Context, Limits, Service, SyncAccess, ToolError

FROM_CONTEXT = Field(json_schema_extra={"x-from-context": True})


def planner():
    service = Service("planner")
    service.booked, service.is_open = [], True

    @service.tool(effect="read")
    async def free_days() -> list[str]:
        await asyncio.sleep(0.02)
        if not service.is_open:
            raise ToolError("Closed.")
        return ["2025/11/20"]

    @service.tool
    async def book(day: datetime.date, seats: int = 1) -> str:
        service.booked.append(day)
        return f"{day} x{seats}"

    return service


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("pointer", ["/0/0", "/0/result/0"])
async def test_an_item_waits_for_its_input_which_is_checked_like_any_other(connect, parallel, pointer):
    access = await connect(planner())
    calls = [Call("free_days"), Call("book", '{"seats": "2",}', input_from={"day": pointer})]
    assert (await access.batch(calls, parallel=parallel))[1].data == {"result": "2025-11-20 x2"}


@pytest.mark.parametrize(
    ("pointer", "reason"),
    [
        ("/0/7", "dependency_failed"),
        ("/1/x", "dependency_failed"),
        ("/2/x", "invalid_arguments"),
        ("0", "invalid_arguments"),
    ],
)
async def test_an_item_without_its_input_is_not_run(connect, pointer, reason):
    service = planner()
    calls = [Call("free_days"), Call("book", {}), Call("book", input_from={"day": pointer})]
    error = (await (await connect(service)).batch(calls))[2].error
    assert (error.reason, error.error_field, error.executed, service.booked) == (reason, "day", "no", [])


async def test_a_chain_crosses_services():
    async with Access(planner(), service_of(echo_tool())) as access:
        results = await access.batch([Call("free_days"), Call("echo", {"a": 1}, input_from={"days": "/0"})])
    assert results[1].data == {"a": 1, "days": ["2025/11/20"]}


async def test_a_resent_chain_is_replayed_though_its_input_now_fails():
    service = planner()
    async with serving(service) as url:

        async def send(pointer):
            chained = item("book", inputFrom={"day": pointer}, idempotencyKey="k")
            return (await invoke(url, item("free_days"), chained))[1]

        await send("/0/0")
        service.is_open = False
        assert (await send("/0/0"))["replayed"]
        assert (await send("/0/1"))["errorDetail"]["reason"] == "key_reused"
    assert len(service.booked) == 1


def forecaster():
    service = Service()

    @service.tool(effect="read")
    def forecast(
        city: Annotated[str, FROM_CONTEXT],
        days: Annotated[int, FROM_CONTEXT] = 1,
        unit: str = "C",
        token: Annotated[SecretStr | None, FROM_CONTEXT] = None,
    ):
        return [city, days, unit, token is not None]

    return service


async def test_context_fills_only_what_is_marked_optional_and_absent(connect):
    service = forecaster()
    session = (await connect(service)).session("s", context={"city": "上海", "days": "3", "unit": "F"})
    assert (await session.call("forecast")).error.error_field == "city"
    for arguments in ({"city": "北京"}, '{"city": "北京", "days": null}'):
        filled = await session.call("forecast", arguments)
        assert filled.data == ["北京", 3, "C", False]
        assert ("days", "3", "context") in [(fix.field, fix.to, fix.rule) for fix in filled.corrections]
    assert (await session.call("forecast", {"city": "北京", "Days": 5})).data[1] == 5
    session.context |= {"days": "many"}
    assert (await session.call("forecast", {"city": "北京"})).error.error_field == "days"
    session.context = {"token": "hush-hush"}
    result = await session.call("forecast", {"city": "北京"})
    assert result.data[3] and "hush-hush" not in f"{result} {logged(service)}"


def test_a_blocking_session_has_context_too():
    with SyncAccess(forecaster()) as access:
        session = access.session("s")
        session.context["days"] = 2
        assert session.call("forecast", {"city": "北京"}).data[1] == 2


async def test_a_nested_call_keeps_caller_trace_and_deadline_and_cannot_gain_power(store):
    service = service_of(
        echo_tool("write"), echo_tool("vault", effect="read", authority="admin"), store=store
    )

    @service.tool(effect="read")
    async def who(ctx: Context):
        return [ctx.caller.name, ctx.trace_id, ctx.remaining <= 2]

    @service.tool(effect="read", timeout=2)
    async def outer(tool: str, ctx: Context):
        result = await ctx.call(tool)
        return result.data or [result.error.reason]

    async with serving(service) as url:
        calls = [item("outer", {"tool": tool}, requestId=tool) for tool in ("who", "write", "vault")]
        results = await invoke(url, *calls, key=key_for(service, "clerk"), traceId="t")
    outputs = [entry["toolOutputParam"]["result"] for entry in results]
    assert outputs == [["clerk", "t", True], ["forbidden"], ["forbidden"]]
    assert [call["parent"] for call in logged(service, tool="who", trace_id="t")] == ["who"]


async def test_nesting_ends_at_its_limit():
    service = Service(limits=Limits(call_depth=3))

    @service.tool
    async def down(ctx: Context, depth: int = 0):
        result = await ctx.call("down", {"depth": depth + 1})
        return result.data or [depth, result.message]

    async with Access(service) as access:
        assert (await access.call("down")).data == [3, "Calls are nested deeper than the limit of 3."]
