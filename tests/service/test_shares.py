"""Every limit has an owner, so that no caller, tool or request can stop the others."""

import asyncio
import os
import re
import threading
import time
from typing import Annotated

import anyio
import pytest
from pydantic import Field

from tests.support import (
    echo_tool,
    eventually,
    http,
    invoke,
    item,
    key_for,
    logged,
    mock,
    service_of,
    serving,
)
from toolwire import Access, Call, Limits, Service, SyncAccess, Tool
from toolwire.schema import budget
from toolwire.schema.shape import compile_bounded


def reasons(results):
    return [result.get("errorDetail", {}).get("reason", "ok") for result in results]


async def test_hung_calls_get_only_the_same_callers_calls_of_that_tool_refused():
    service, release = Service(limits=Limits(calls_in_flight=20)), asyncio.Event()

    async def wait(arguments, ctx):
        return arguments.get("hang") and await release.wait()

    for number in range(5):
        service.add(Tool(name=f"t{number}", effect="read", handler=wait))
    own, other = (key_for(service, name) for name in ("own", "other"))
    async with serving(service) as url:
        hung = []
        for number in range(4):
            assert reasons(await invoke(url, *[item("t4")] * 20, key=own)) == ["ok"] * 20
            hung.append(asyncio.create_task(invoke(url, *[item(f"t{number}", {"hang": 1})] * 20, key=own)))
            await eventually(lambda: len(service.calls_in_flight) == 20 * len(hung))
        assert reasons(await invoke(url, item("t0"), item("t4"), key=own)) == ["overloaded", "ok"]
        assert reasons(await invoke(url, *[item("t0")] * 20, key=other)) == ["ok"] * 20
        hung.append(asyncio.create_task(invoke(url, *[item("t4", {"hang": 1})] * 18, key=own)))
        await eventually(lambda: logged(service, tool="t4", failed=True)[1:])
        release.set()
        assert reasons((await asyncio.gather(*hung))[-1]) == ["ok"] * 16 + ["overloaded"] * 2
        assert reasons(await invoke(url, item("t0"), key=own)) == ["ok"]


async def test_a_caller_that_fills_a_tools_threads_leaves_some_and_callers_that_wait_take_turns():
    service, began, gates = Service(limits=Limits(threads_per_tool=2)), [], {}

    @service.tool(effect="read")
    def work(name: str) -> None:
        began.append(name)
        gates.setdefault(name, threading.Event()).wait(20)

    async def send(caller, *names):
        batches.append(
            asyncio.create_task(invoke(url, *(item("work", {"name": n}) for n in names), key=keys[caller]))
        )
        await asyncio.sleep(0.1)

    keys, batches = {name: key_for(service, name) for name in "abc"}, []
    async with serving(service) as url:
        for caller, names in (("a", ["a1", "a2", "a3"]), ("b", ["b1"]), ("c", ["c1"])):
            await send(caller, *names)
        await eventually(lambda: "b1" in gates)
        assert sorted(began) == ["a1", "a2", "b1"]
        for finished, following in (("a1", "c1"), ("b1", "a3")):
            gates[finished].set()
            await eventually(lambda following=following: following in gates)
            assert began[-1] == following
        for gate in gates.values():
            gate.set()
        assert {reason for batch in batches for reason in reasons(await batch)} == {"ok"}


async def test_a_batch_of_calls_that_hold_the_loop_lets_others_through_between_them():
    service, order = service_of(), []

    @service.tool(effect="read")
    async def note(name: str) -> None:
        order.append(name)
        time.sleep(0.15 if name == "batch" else 0)

    async with Access(service) as access:
        batch = asyncio.create_task(access.batch([Call("note", {"name": "batch"})] * 6))
        await eventually(lambda: order)
        await access.call("note", {"name": "other"})
        await batch
    assert order.index("other") <= 3


def sized_tools(runs):
    async def text(arguments, ctx):
        runs.append(1)
        await asyncio.sleep(0.05)
        return "x" * 40_000

    tools = [Tool(name=effect, effect=effect, handler=text) for effect in ("read", "write")]
    return service_of(*tools, echo_tool(effect="read"), limits=Limits(batch_bytes=100_000))


async def test_a_batchs_results_are_bounded_together_and_a_write_that_ran_keeps_its_result():
    async with serving(sized_tools(runs := [])) as url:
        assert reasons(await invoke(url, *[item("read")] * 4)) == ["ok"] * 2 + ["too_large"] * 2
        writes = await invoke(url, *(item("write", {"n": n}) for n in range(5)))
        assert (reasons(writes), len(runs)) == (["ok"] * 3 + ["too_large"] * 2, 7)
        assert (writes[-1]["errorDetail"]["executed"], "batch_bytes" in writes[-1]["message"]) == ("no", True)
        keyed = [item("write", idempotencyKey=str(n)) for n in range(6)]
        *_, last = await invoke(url, *keyed, parallel=True)
        assert (last["errorDetail"]["executed"], last["errorDetail"]["retryable"]) == ("yes", False)
        assert len((await invoke(url, keyed[-1]))[0]["toolOutputParam"]["result"]) == 40_000


async def test_what_a_batch_copies_to_its_items_is_bounded_too():
    async with serving(sized_tools([])) as url:
        copying = item("echo", inputFrom=dict.fromkeys("abc", "/0"))
        assert reasons(await invoke(url, item("read"), copying)) == ["ok", "too_large"]
        request = {"sessionId": "s", "context": {"text": "x" * 100_000}, "toolInvokeList": [item("echo")] * 9}
        assert (await http(f"{url}/gbz185", request)).status == 413


async def test_a_batch_of_unknown_names_asks_for_one_list_and_gets_a_few_suggestions(monkeypatch):
    service, lists = service_of(echo_tool("refund")), []
    async with Access(service) as access:
        await access.list_tools()
        monkeypatch.setattr(
            service, "visible", lambda *asked, real=service.visible: lists.append(1) or real(*asked)
        )
        results = await access.batch([Call(f"refund{number}") for number in [*range(8), 0]])
    assert ["Did you mean" in result.message for result in results] == [True] * 5 + [False] * 3 + [True]
    assert len(lists) == 1


async def test_a_large_request_is_checked_repaired_and_masked_like_any_other():
    schema = {
        "type": "object",
        "properties": {"n": {"type": "integer"}, "password": {"type": "string"}, "text": {}},
    }
    async with serving(service := service_of(echo_tool(schema=schema))) as url:
        sent = {"password": "hunter2", "n": "7", "text": "x" * 1_100_000}
        good, bad = await invoke(url, item("echo", sent), item("echo", {"n": "many", "api_key": "hunter2"}))
    assert (good["toolOutputParam"], reasons([bad])) == (sent | {"n": 7}, ["invalid_arguments"])
    assert "hunter2" not in str(logged(service))


MANY_CHOICES = {"oneOf": [{"const": number} for number in range(2000)]}


@pytest.mark.parametrize(
    ("schema", "value", "reason"),
    [
        ({"patternProperties": {"(?=.*[A-Z]).{8,}": {"type": "string"}}}, {"a" * 200_000: "x"}, "too_large"),
        (
            {"patternProperties": {"(?=.*[A-Z]).{8,}": {"type": "string"}}},
            {"Password1": []},
            "invalid_arguments",
        ),
        ({"uniqueItems": True}, [10**30 + number for number in range(5000)], None),
        ({"uniqueItems": True}, [*([number] for number in range(6000)), [1.0]], "invalid_arguments"),
        ({"uniqueItems": True}, [*range(9000), True, False, "1"], None),
        ({"items": MANY_CHOICES}, [1999] * 30_000, "too_large"),
        ({"not": {"items": MANY_CHOICES}}, [1999] * 30_000, "too_large"),
        ({"items": {"multipleOf": 0.01}}, [1e200] * 100_000, "too_large"),
        ({"pattern": "^[A-Za-z0-9+/]*={0,2}$"}, "QUJD" * 500_000, None),
        ({"pattern": "[ab]*a[ab]{200}c"}, "ab" * 500_000, "too_large"),
        ({"type": "array"}, "[" + "[]," * 300_000 + "[]]", "too_large"),
    ],
    ids=lambda case: case if case in ("too_large", "invalid_arguments") else "",
)
async def test_checking_a_large_value_gives_the_right_verdict_or_stops_at_its_budget(
    monkeypatch, schema, value, reason
):
    monkeypatch.setattr(budget, "SECONDS", 0.1 if reason == "too_large" else 5)
    async with Access(service_of(echo_tool(schema={"properties": {"v": schema}}, effect="read"))) as access:
        result = await access.call("echo", {"v": value})
    assert (result.error and result.error.reason) == reason


async def test_an_old_request_is_refused_unrun_but_its_resend_is_still_replayed():
    async with serving(service_of(echo_tool(), limits=Limits(request_age=60))) as url:
        now, keyed = int(time.time()), item("echo", idempotencyKey="k")
        [stale] = await invoke(url, keyed, timestamp=now - 100)
        assert [stale["errorDetail"][name] for name in ("reason", "executed", "retryable")] == [
            "deadline",
            "no",
            False,
        ]
        assert reasons(await invoke(url, keyed, timestamp=(now - 10) * 1000)) == ["ok"]
        assert (await invoke(url, keyed, timestamp=now - 100))[0]["replayed"]
        request = {"tool_id": "echo", "call_params": {}, "call_timestamp": (now - 100) * 1000}
        assert (await http(f"{url}/function-call/invoke", request)).json["code"] == "50002"
        async with Access(url) as access:
            assert (await access.call("echo")).success


async def test_an_access_that_is_cancelled_as_it_closes_leaves_nothing_running():
    async with serving(service_of(echo_tool())) as url:
        before = asyncio.all_tasks()
        with anyio.CancelScope() as scope:
            async with Access(url) as access:
                await access.call("echo")
                scope.cancel()
        await eventually(lambda: asyncio.all_tasks() <= before, seconds=5)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_and_its_parent_both_go_on_calling():
    service = Service()
    service.tool(os.getpid, effect="read", description="The process.")
    with SyncAccess(service) as access:
        assert access.call("getpid").data == {"result": os.getpid()}
        if not (child := os.fork()):
            try:
                threading.Timer(10, os._exit, [2]).start()
                os._exit(access.call("getpid", timeout=5).data != {"result": os.getpid()})
            finally:
                os._exit(3)
        assert os.waitpid(child, 0)[1] == 0
        assert access.call("getpid").data == {"result": os.getpid()}


async def test_a_pattern_of_pythons_own_engine_keeps_its_meaning_and_stops_at_the_budget(monkeypatch):
    monkeypatch.setattr(budget, "SECONDS", 0.1)
    service = Service()

    @service.tool(effect="read")
    async def words(text: Annotated[str, Field(pattern=re.compile(r"^(a|aa)+$|^[a-z]+!$"))]) -> str:
        return text

    async with Access(service) as access:
        results = [await access.call("words", {"text": text}) for text in ("aaa", "b!", "b", "a" * 60 + "!")]
    assert [result.error and result.error.reason for result in results] == [
        None,
        None,
        "invalid_arguments",
        "too_large",
    ]


@pytest.mark.parametrize(
    "pattern",
    [
        r"[^\W_]",
        r"[\W]",
        r"[\D]",
        r"\D",
        ".",
        r"\s",
        r"\S",
        r"[\S]",
        r"\w",
        r"\u{1F600}",
        r"\cM",
        r"[.$]",
        r"\.",
    ],
)
def test_a_pattern_means_the_same_whichever_validator_runs_it(pattern):
    quick, slow = (compile_bounded({"pattern": f"{ahead}^{pattern}$"}) for ahead in ("", "(?!never)"))
    texts = [*"a_7.$中é٣ \r\n\t\u2028\ufeff\x85\u3000😀", "a\n"]
    assert [text for text in texts if quick(text) != slow(text)] == []


def test_an_access_works_on_one_event_loop_after_another():
    access = Access(service for service in [service_of(echo_tool())])
    for number in range(2):
        assert asyncio.run(access.call("echo", {"n": number})).data == {"n": number}


async def test_closing_an_access_gives_a_call_that_waits_for_the_list_a_result():
    async with mock(lambda request: asyncio.sleep(30)) as url, Access(url, retries=0) as access:
        call = asyncio.create_task(access.call("echo"))
        await asyncio.sleep(0.05)
    assert (await call).error.executed == "no"
