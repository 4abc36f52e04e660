"""What becomes of a claim after each kind of failure that a source can report."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.service.test_resends import outcome
from tests.support import eventually, http, invoke, item, serving
from toolwire import Service, Tool, ToolError
from toolwire.core.errors import Resumable, failure
from toolwire.core.values import digest

LOST = failure("connection_lost", "lost")
FORWARDED, BUSY = Resumable(LOST, "upstream"), failure("overloaded", "busy")
UNKNOWN = ("outcome_unknown", "unknown", False)


class Source:
    """A tool that raises its faults in turn, and then succeeds. It notes the keys that it would pass on."""

    def __init__(self):
        self.service, self.faults, self.keys = Service(), [], []
        for effect in ("write", "idempotent"):
            self.service.add(Tool(name=effect, effect=effect, handler=self.run))

    async def run(self, arguments, ctx):
        self.keys.append(ctx.idempotency_key)
        if self.faults:
            raise self.faults.pop(0)
        return len(self.keys)

    async def call(self, tool="write", **fields):
        return outcome((await invoke(self.url, item(tool, **fields)))[0])

    async def by_request_id(self):
        request = {"tool_id": "write", "request_id": "1", "trace_id": "t", "call_params": {}}
        return (await http(f"{self.url}/function-call/invoke", request)).json


@pytest.fixture
async def source():
    async with AsyncExitStack() as stack:
        source = Source()
        source.url = await stack.enter_async_context(serving(source.service))
        yield source


@pytest.mark.parametrize(
    ("fault", "first", "resend"),
    [
        (LOST, ("connection_lost", "unknown", False), UNKNOWN),
        (failure("deadline", "", executed="yes"), ("deadline", "yes", False), ("deadline", "yes", False)),
        (failure("1002", "", business=True, executed="unknown"), *[("1002", "unknown", False)] * 2),
    ],
    ids=["lost", "ran", "business"],
)
async def test_a_keyed_resend_learns_what_the_first_attempt_knew(source, fault, first, resend):
    source.faults = [fault]
    assert [await source.call(idempotencyKey="k", inputFrom=chain) for chain in (None, {})] == [first, resend]


async def test_an_idempotent_tools_last_word_is_replayed_under_a_generated_key(source):
    source.faults = [ToolError("declined")]
    for _ in range(2):
        assert await source.call("idempotent", idempotencyKey="k", generatedKey=True) == (
            "tool_error",
            "yes",
            False,
        )


async def test_a_sources_own_time_out_leaves_the_write_abandoned(source):
    source.faults = [failure("deadline", "late")]
    assert [await source.call() for _ in range(2)] == [("deadline", "unknown", False), UNKNOWN]


@pytest.mark.parametrize("is_format_1", [False, True])
async def test_a_forwarded_write_is_asked_after_under_its_first_onward_key(source, is_format_1):
    source.faults = [FORWARDED, FORWARDED]
    await source.by_request_id()
    if is_format_1:  # its claims hold no onward key, which followed from the claim's id
        source.service.store.database.query("UPDATE toolwire_claims SET onward_key = NULL")
    await source.by_request_id()
    assert (await source.by_request_id())["success"]
    store = source.service.store
    [(claim_id,)] = store.database.query("SELECT id FROM toolwire_claims")
    assert source.keys[1:] == [digest((store.id, claim_id)) if is_format_1 else source.keys[0]] * 2


async def test_an_adopter_settles_the_forwarded_claim_that_it_took_over_only_with_a_result(source):
    source.faults = [Resumable(failure("deadline", "late"), "upstream"), BUSY]
    generated = {"idempotencyKey": "first", "generatedKey": True}
    assert await source.call(**generated) == ("deadline", "unknown", True)
    assert await source.call() == ("overloaded", "unknown", False)
    assert await source.call() == (3, False)
    assert len(set(source.keys)) == 1


async def test_the_first_caller_gets_the_result_that_its_adopter_fetched(source):
    source.faults = [Resumable(failure("deadline", "late"), "upstream")]
    generated = {"idempotencyKey": "first", "generatedKey": True}
    await source.call(**generated)
    assert await source.call() == (2, False)
    assert await source.call(**generated) == (2, True)
    assert source.service.store.unknowns.all() == []


async def test_a_resumed_call_has_a_waiting_caller_and_a_living_process(source):
    source.faults, gate = [Resumable(failure("deadline", "late"), "upstream")], asyncio.Event()
    generated = {"idempotencyKey": "first", "generatedKey": True}
    await source.call(**generated)

    async def wait(arguments, ctx):
        source.keys.append(ctx.idempotency_key)
        await gate.wait()
        return 0

    source.service.add(Tool(name="write", handler=wait))
    calls = [asyncio.create_task(source.call(**generated))]
    await eventually(lambda: len(source.keys) == 2)
    calls.append(asyncio.create_task(source.call()))
    await eventually(lambda: len(source.keys) == 3, seconds=5)
    gate.set()
    assert await asyncio.gather(*calls) == [(0, False)] * 2


async def test_a_failure_that_says_it_ran_is_believed_after_a_nested_write(source):
    async def outer(arguments, ctx):
        await ctx.call("write")
        await ctx.call("idempotent")
        raise failure("invalid_output", "wrong")

    source.service.add(Tool(name="outer", handler=outer))
    assert await source.call("outer") == ("invalid_output", "yes", False)
    assert [key is None for key in source.keys] == [False, True]


async def test_a_resend_that_loses_the_race_to_resume_leaves_nothing_held(source):
    source.faults = [FORWARDED]
    await source.call(idempotencyKey="k")
    resends = await invoke(source.url, *[item("write", idempotencyKey="k")] * 3, parallel=True)
    assert (len(source.keys), outcome(resends[0])) == (2, (2, False))
    await eventually(lambda: not source.service.store.claims.is_pending, seconds=5)
