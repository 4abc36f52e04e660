"""Replicas whose PostgreSQL hangs, loses an answer, or is contended."""

import asyncio
import time

import pytest

from tests.faults.database_proxy import DatabaseProxy
from tests.faults.rig import Ledger, RestartableServer, together
from tests.support import eventually, http, invoke, item
from toolwire.store.store import Store

YEAR = 365 * 24 * 3600


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


def record(number, pause=0):
    return item("record", {"number": number, "pause": pause}, idempotencyKey=f"write-{number}")


async def outcome(server, call):
    [result] = await invoke(server.url, call)
    if result["code"] == 0:
        return "replayed" if result.get("replayed") else "ran"
    return result["errorDetail"]["reason"]


async def settled(server, call):
    """The outcome, once the store answers and the call is not running."""

    async def attempt():
        found = await outcome(server, call)
        return found not in ("store_unavailable", "in_progress") and found

    return await eventually(attempt)


async def test_a_hung_database_refuses_keyed_writes_and_holds_up_nothing_else(postgres, ledger):
    async with (
        DatabaseProxy(postgres) as proxy,
        together(RestartableServer(proxy.url, ledger), RestartableServer(proxy.url, ledger)) as servers,
    ):
        staying, leaving = servers
        assert [await outcome(server, record(0)) for server in servers] == ["ran", "replayed"]
        proxy.flowing.clear()
        write = asyncio.create_task(invoke(staying.url, record(1) | {"timeout": 15}))
        assert await outcome(leaving, item("clock")) == "ran"  # so that it has a record to write as it ends
        exit_status = asyncio.create_task(leaving.terminate())
        assert await outcome(staying, item("clock")) == "ran"
        assert (await http(f"{staying.url}/healthz")).status == 200
        assert not write.done()
        [refused] = await write
        assert [refused["errorDetail"][name] for name in ("reason", "executed")] == [
            "store_unavailable",
            "no",
        ]
        assert await exit_status == 0
        assert (await http(f"{staying.url}/readyz")).json["status"] == "degraded"
        assert ledger.effects() == {0: 1}

        proxy.flowing.set()
        assert await settled(staying, record(1)) == "ran"
        assert ledger.effects() == {0: 1, 1: 1}


def test_a_slow_statement_is_not_taken_for_a_hung_database(postgres):
    store = Store(postgres.new_database())
    assert store.database.query("SELECT 1 FROM pg_sleep(2.5)") == [(1,)]
    store.close()


async def test_a_claim_whose_commit_went_unanswered_frees_its_key(postgres, ledger):
    async def unacknowledged(commit, cut_off):
        commit()
        await asyncio.sleep(0.1)
        cut_off()

    async def late(commit, cut_off):
        cut_off()
        await asyncio.sleep(1)  # the replica has reconnected by then, and cannot see the claim yet
        commit()

    async def lost(commit, cut_off):
        cut_off()

    async with DatabaseProxy(postgres) as proxy, RestartableServer(proxy.url, ledger) as server:
        for number, proxy.at_commit in enumerate([unacknowledged, late, lost]):
            assert await outcome(server, record(number)) == "store_unavailable"
            assert number not in ledger.effects()
            await asyncio.sleep(1.2 if number == 1 else 0)  # no resend helps until the late commit has landed
            assert await settled(server, record(number)) == "ran"
    assert ledger.effects() == {0: 1, 1: 1, 2: 1}


async def test_replicas_share_claims_whatever_their_order_and_their_clocks(postgres, ledger):
    store = postgres.new_database()
    async with together(
        *(RestartableServer(store, ledger, clock_skew=skew) for skew in (-YEAR, YEAR))
    ) as pair:
        behind, ahead = pair
        [told] = await invoke(behind.url, item("clock"))
        assert told["toolOutputParam"]["result"] < time.time() - YEAR / 2

        for start in range(0, 500, 100):
            batch = [record(number) for number in range(start, start + 100)]
            forward, backward = await asyncio.gather(
                invoke(behind.url, *batch, parallel=True), invoke(ahead.url, *batch[::-1], parallel=True)
            )
            assert {result["errorDetail"]["reason"] for result in forward + backward if result["code"]} <= {
                "in_progress"
            }
        assert ledger.effects() == dict.fromkeys(range(500), 1)

        # Both outlast the lease. By the other's clock, one would have lapsed at once and one never would.
        living, dying = record(500, pause=1.5), record(501, pause=1.5)
        calls = [asyncio.create_task(outcome(*pair)) for pair in ((behind, living), (ahead, dying))]
        await eventually(lambda: {500, 501} <= ledger.effects().keys())
        assert await outcome(ahead, living) == "in_progress"
        ahead.kill()
        assert await settled(behind, dying) == "outcome_unknown"
        assert (await asyncio.gather(*calls, return_exceptions=True))[0] == "ran"
