"""One call's values never fail the commit that it shares, and one caller's records never crowd out another's."""

import asyncio

import pytest

from tests.support import echo_tool, eventually, invoke, item, key_for, logged, service_of, serving
from toolwire import Access, Call


def reject(service, table, condition):
    """Stands for any value that a database will not take."""
    sqlite = f"""CREATE TRIGGER "{{0}} {condition}" BEFORE {{0}} ON {table} WHEN NEW.{condition}
                 BEGIN SELECT RAISE(ABORT, 'rejected'); END"""
    with service.store.database.transaction() as connection:
        if service.store.name.startswith("postgresql"):
            connection.change(f"ALTER TABLE {table} ADD CHECK (NOT ({condition}))")
        else:
            for event in ("INSERT", "UPDATE"):
                connection.change(sqlite.format(event))


async def test_a_claim_a_result_or_a_record_that_is_rejected_costs_only_its_own_call(store):
    service = service_of(echo_tool(), store=store)
    reject(service, "toolwire_claims", "idempotency_key = 'claim'")
    reject(service, "toolwire_claims", "outcome LIKE '%poison%'")
    reject(service, "toolwire_calls", "request_id = 'record'")
    calls = [Call("echo", idempotency_key=key, request_id=key) for key in ("1", "claim", "record", "2")]
    calls.append(Call("echo", {"poison": 1}, idempotency_key="result", request_id="result"))
    async with Access(service, retries=0) as access:
        first, again = [await access.batch(calls, parallel=True) for _ in range(2)]
        assert [result.success for result in first] == [True, False, True, True, True]
        outcomes = [result.error.reason if result.error else result.replayed for result in again]
        assert outcomes == [True, "store_unavailable", True, True, "outcome_unknown"]
        assert {call["request_id"] for call in logged(service)} == {"1", "claim", "2", "result"}
        assert (service.store.is_up, service.store.calls.total_dropped()) == (True, 2)


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b", "😀" * 3000], ids=["NUL", "surrogate", "long"])
async def test_any_identifier_is_stored_or_refused_alone(store, text):
    service = service_of(echo_tool(), echo_tool("a\0b"), store=store)
    async with Access(service) as access:
        results = await access.batch([Call(text), Call("echo", request_id=text), Call("echo")], parallel=True)
    sent = [result for result in results if result.success or result.error.reason != "malformed_request"]
    assert (results[-1].success, len(sent)) == (True, 1 if "\ud800" in text else 3)
    assert (len(logged(service)), service.store.calls.dropped) == (len(sent), 0)
    assert service.store.statistics.over_time(60, 0, 10**10, None)[0].calls == len(sent)


async def test_a_flood_while_the_log_is_behind_leaves_room_for_other_callers(monkeypatch):
    for name, value in {"_MAX_WAITING": 20, "_MAX_PER_FLUSH": 10, "_RESERVED": 5}.items():
        monkeypatch.setattr(f"toolwire.store.calls.{name}", value)
    service = service_of(echo_tool(effect="read"))
    loud, quiet = (key_for(service, name) for name in ("loud", "quiet"))
    async with serving(service) as url:
        with service.store.calls._flushing:
            for key, count in ((loud, 100), (quiet, 3), (loud, 100)):
                await invoke(url, *[item("echo")] * count, key=key)
        await eventually(lambda: asyncio.to_thread(logged, service, caller="quiet"))
    assert (len(logged(service, caller="quiet")), service.store.calls.dropped > 100) == (3, True)
