"""At most one execution per caller and idempotency key."""

import asyncio
import sqlite3

import pytest
from aiohttp import web

from tests.support import eventually, free_port, http, invoke, item, key_for, logged, mock, serving
from toolwire import Access, ConfigError, Limits, Service, ToolError, create_app
from toolwire.service.replays import settle


def bank(store=None, **limits):
    service = Service(store=store, limits=Limits(**limits))
    service.paid, service.gate = [], asyncio.Event()
    service.gate.set()

    @service.tool
    async def pay(amount: int, note: str = "") -> int:
        service.paid.append(amount)
        await service.gate.wait()
        if note == "crash":
            raise RuntimeError
        if note:
            raise ToolError(note, retryable=note == "busy")
        return len(service.paid)

    @service.tool(effect="read")
    async def balance() -> int:
        return sum(service.paid)

    return service


async def pay(url, amount=1, key=None, note="", **fields):
    sent = item("pay", {"amount": amount, "note": note}, **{"idempotencyKey": "k"} | fields)
    return (await invoke(url, sent, key=key))[0]


def reason(result):
    return result.get("errorDetail", {}).get("reason")


async def test_a_hundred_concurrent_duplicates_run_once(store):
    service = bank(store)
    async with serving(service) as url, Access(url) as access:
        calls = [access.call("pay", {"amount": 5}, idempotency_key="k") for _ in range(100)]
        results = await asyncio.gather(*calls)
    assert service.paid == [5]
    assert [result.data for result in results] == [{"result": 1}] * 100
    assert sum(result.replayed for result in results) == 99


async def test_two_callers_with_one_key_never_meet(store):
    service = bank(store)
    keys = [key_for(service, name) for name in ("one", "other")]
    async with serving(service) as url:
        results = [await pay(url, key=key) for key in keys * 2]
    assert [entry["toolOutputParam"]["result"] for entry in results] == [1, 2, 1, 2]


async def test_a_key_belongs_to_its_arguments_whatever_their_order(store):
    service = bank(store)
    async with serving(service) as url:
        await pay(url)
        [again] = await invoke(url, item("pay", '{"note": "", "amount": 1}', idempotencyKey="k"))
        assert again["replayed"]
        assert reason(await pay(url, 2)) == "key_reused"
    assert service.paid == [1]


@pytest.mark.parametrize(("note", "runs"), [("busy", 2), ("declined", 1), ("crash", 1)])
async def test_only_a_call_that_changed_nothing_frees_its_key(store, note, runs):
    service = bank(store)
    async with serving(service) as url:
        assert reason(await pay(url, "many")) == "invalid_arguments"
        first, second = await pay(url, note=note), await pay(url, note=note)
    assert len(service.paid) == runs
    assert first["errorDetail"] == second["errorDetail"]


async def test_a_late_result_is_kept_for_the_resend(store):
    service = bank(store, lease_seconds=0.5)
    service.gate.clear()
    async with serving(service) as url:
        assert reason(await pay(url, timeout=1)) == "deadline"
        await asyncio.sleep(0.7)  # past the first lease, which must have been renewed
        assert reason(await pay(url)) == "in_progress"
        service.gate.set()
        await eventually(lambda: not service.calls_in_flight)
        assert (await pay(url))["replayed"]
    assert service.paid == [1]


@pytest.mark.parametrize(("ran", "paid"), [(True, [1]), (False, [1, 1])])
async def test_an_operator_settles_an_unknown_outcome(store, ran, paid):
    service = bank(store, write_grace=0.05)
    service.gate.clear()
    async with serving(service) as url:
        await pay(url, timeout=1)
        [unknown] = await eventually(service.store.unknowns.all)
        refused = await pay(url)
        assert (reason(refused), refused["errorDetail"]["retryable"]) == ("outcome_unknown", False)
        assert unknown.id in refused["message"]
        settle(service.store, unknown.id, ran=ran)
        service.gate.set()
        assert (await pay(url))["code"] == 0
    assert service.paid == paid


async def test_claims_outlive_the_process_but_not_their_retention(store):
    async with serving(bank(store, claim_seconds=1.5)) as url:
        await pay(url)
    service = bank(store, claim_seconds=0.2)
    async with serving(service) as url:
        assert (await pay(url))["replayed"]

        async def runs_again():
            return "replayed" not in await pay(url)

        await eventually(runs_again)
    assert service.paid == [1]


async def test_a_repeated_function_call_request_is_the_same_call(store):
    service = bank(store)
    request = {"tool_id": "pay", "request_id": "r", "trace_id": "t", "call_params": {"amount": 1}}
    async with serving(service) as url:
        for sent in (request, request, request | {"call_params": {"amount": 2}}, request | {"trace_id": "u"}):
            assert (await http(f"{url}/function-call/invoke", sent)).json["success"]
    assert service.paid == [1, 2, 1]


async def test_a_resend_that_meets_a_restarted_memory_store_does_not_run():
    before, after = bank(), bank()
    async with serving(before) as first, serving(after) as second:

        async def lose_the_first_reply(request):
            if request.method == "GET":
                return web.Response(status=404)
            answer = await http(f"{second if before.paid else first}/gbz185", body := await request.read())
            if b"toolInvokeList" in body and b"storeId" not in body:
                request.transport.abort()
            return web.Response(body=answer.body)

        async with mock(lose_the_first_reply) as url, Access(url) as access:
            result = await access.call("pay", {"amount": 1})
    assert (result.error.reason, result.error.executed) == ("outcome_unknown", "unknown")
    assert (before.paid, after.paid) == ([1], [])


@pytest.mark.parametrize(("effect", "attempts"), [("read", 3), ("idempotent", 3), ("write", 1)])
async def test_a_service_without_idempotency_is_resent_only_what_is_safe(effect, attempts):
    seen = []

    async def never_answer(request):
        if request.method == "POST" and "requestType" in await request.json():
            return web.json_response({"toolSyncList": [{"toolId": "t", "effect": effect}]})
        if request.method == "POST":
            seen.append(request)
            request.transport.abort()
        return web.Response(status=404)

    async with mock(never_answer) as url, Access(url, retries=2) as access:
        result = await access.call("t")
    assert (len(seen), result.error.executed) == (attempts, "unknown")


async def test_a_write_that_never_left_is_sent_once_the_service_is_back():
    service, port = bank(), free_port()
    async with Access(f"http://127.0.0.1:{port}", retries=8) as access:
        async with serving(service, port):
            await access.list_tools()
        call = asyncio.create_task(access.call("pay", {"amount": 1}))
        await asyncio.sleep(0.15)
        async with serving(service, port):
            assert (await call).success
    assert service.paid == [1]


async def test_a_locked_store_refuses_writes_unrun_and_keeps_reads_and_records(tmp_path):
    service = bank(tmp_path / "store.db")
    async with serving(service) as url:
        holder = sqlite3.connect(tmp_path / "store.db", isolation_level=None)
        holder.execute("BEGIN IMMEDIATE")
        refused = await pay(url)
        assert (reason(refused), refused["errorDetail"]["executed"]) == ("store_unavailable", "no")
        assert (await invoke(url, item("balance")))[0]["toolOutputParam"] == {"result": 0}
        holder.close()
        assert (await pay(url))["code"] == 0
    assert [call["code"] for call in logged(service)] == [50003, 20000, 20000]


def test_a_store_from_a_newer_release_is_refused(store):
    with Service(store=store).store.database.transaction() as connection:
        connection.change("UPDATE toolwire_meta SET format = format + 1")
    with pytest.raises(ConfigError, match="newer Toolwire"):
        create_app(Service(store=store))
