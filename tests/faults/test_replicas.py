"""Three replicas on one PostgreSQL, behind the deployment page's nginx.

TOOLWIRE_FAULT_WRITES=2000 is the full form, TOOLWIRE_FAULT_SEED picks other faults, and `pytest -s` shows the counts.
"""

import asyncio
import itertools
import os
import random
import ssl
from collections import Counter

import aiohttp
import pytest

from tests.faults.nginx import nginx
from tests.faults.rig import Ledger, RestartableServer, judge, together, write_through_crashes
from tests.postgres import Postgres
from tests.support import eventually, invoke, item, run
from toolwire import Access, Remote

WRITES = int(os.environ.get("TOOLWIRE_FAULT_WRITES", "400"))
SEED = int(os.environ.get("TOOLWIRE_FAULT_SEED", "185"))
CRASHES = max(WRITES // 130, 3)
MIB = 1024 * 1024


def three_replicas(store, ledger):
    return together(*(RestartableServer(store, ledger) for _ in range(3)))


async def takes_writes(replica, key):
    [result] = await invoke(replica.url, item("touch", idempotencyKey=os.urandom(8).hex()), key=key)
    return result["code"] == 0


class Paced:
    """Holds writes back while a fault is mended, or the survivors would finish them all during the first."""

    def __init__(self, access):
        self.mending = False
        self._access = access

    async def call(self, *arguments):
        for _ in range(10):
            if self.mending:
                await asyncio.sleep(0.1)
        return await self._access.call(*arguments)


@pytest.mark.timeout(120 + WRITES // 4)
async def test_no_write_runs_twice_or_is_lost_while_replicas_and_the_database_crash(tmp_path):
    ledger, chance, sent, outages = Ledger(tmp_path / "ledger"), random.Random(SEED), {}, []

    def remember(message):
        for call in message.get("toolInvokeList", ()):
            sent.setdefault(call["toolInputParam"].get("number"), call)

    async def kill_replica():
        replica = chance.choice(replicas)
        replica.kill()
        await replica.start()

    async def crash_database():
        await asyncio.to_thread(postgres.crash)
        outages.append(chance.uniform(0.2, 2))
        await asyncio.sleep(outages[-1])
        await asyncio.to_thread(postgres.start)
        # Results from the outage are only in memory till then. A kill would make them unknown: see docs/retries.md.
        for replica in replicas:
            await eventually(lambda replica=replica: takes_writes(replica, key))

    faults = itertools.cycle([kill_replica, crash_database, kill_replica])

    async def crash():
        paced.mending = True
        await next(faults)()
        paced.mending = False

    with Postgres() as postgres:
        store = postgres.new_database()
        key = run("keys", "create", "writer", "--store", store).stdout.strip()
        async with three_replicas(store, ledger) as replicas, nginx(tmp_path, replicas) as balancer:
            remote = Remote(balancer.url, key=key, ca=balancer.ca)
            remote.observer = remember
            async with Access(remote) as access:
                paced = Paced(access)
                results = await write_through_crashes(paced, crash, writes=WRITES, crashes=CRASHES, seed=SEED)
                resumed = await asyncio.gather(*(access.call("touch") for _ in range(30)))
            acknowledged = [number for number, result in results.items() if result.success]
            resent = {}
            for start, replica in zip(range(0, len(acknowledged), 100), itertools.cycle(replicas)):
                numbers = acknowledged[start : start + 100]
                answers = await invoke(replica.url, *map(sent.get, numbers), key=key, parallel=True)
                resent.update(zip(numbers, answers, strict=True))

    counts, violations = judge(results, ledger.effects())
    reasons = Counter(result.error.reason for result in results.values() if result.error)
    kills = sum(replica.kills for replica in replicas)
    print(f"\n{WRITES} writes, {kills} kills, {len(outages)} database crashes\n{counts}\n{reasons}")
    assert violations == []
    assert len(results) == WRITES
    assert {
        number: (result.get("replayed"), result["toolOutputParam"]) for number, result in resent.items()
    } == {number: (True, {"number": number}) for number in acknowledged}
    assert all(result.success for result in resumed)
    # None of that means anything unless the faults struck, and writes got through them.
    assert kills + len(outages) == CRASHES
    assert reasons["outcome_unknown"] > 0, "no kill fell between a claim and its result"
    assert counts["successful"] > WRITES * 0.8


async def test_the_documented_proxy_passes_notices_and_large_bodies_and_never_resends(postgres, tmp_path):
    store, ledger = postgres.new_database(), Ledger(tmp_path / "ledger")
    async with three_replicas(store, ledger) as replicas, nginx(tmp_path, replicas) as balancer:
        tls = ssl.create_default_context(cafile=balancer.ca)
        async with aiohttp.ClientSession(balancer.url, connector=aiohttp.TCPConnector(ssl=tls)) as web:

            async def post(*items, **fields):
                message = {"sessionId": "s", "toolInvokeList": items, **fields}
                async with web.post("/gbz185", json=message) as answer:
                    return answer.status, await answer.text()

            assert (await post(item("clock")))[0] == 401, "a caller behind the proxy passed for a local one"
            key = run("keys", "create", "writer", "--store", store).stdout.strip()
            web.headers.update({"Authorization": f"Bearer {key}", "Origin": balancer.url})
            assert (await post(item("clock"), padding="x" * 15 * MIB))[0] == 200

            async with (
                Access(Remote(balancer.url, key=key, ca=balancer.ca, poll_interval=600)) as access,
                access.updates() as updates,
                web.get("/mcp", headers={"Accept": "text/event-stream"}) as mcp_stream,
                asyncio.timeout(20),
            ):
                assert (await access.call("touch")).version == "2.0"
                assert run("rollout", "rollback", "touch", "--store", store).returncode == 0
                await anext(updates)
                assert {tool.id: tool.version for tool in await access.list_tools()}["touch"] == "1.0"
                assert (await access.call("touch")).version == "1.0"
                await mcp_stream.content.readuntil(b"notifications/tools/list_changed")

            # The kill cuts unkeyed writes off after their effect, while other replicas could take them.
            unkeyed = [
                asyncio.create_task(post(item("record", {"number": number, "pause": 1})))
                for number in range(6)
            ]
            await eventually(lambda: len(ledger.effects()) == 6)
            replicas[0].kill()
            assert {status for status, _ in await asyncio.gather(*unkeyed)} == {200, 502}
            assert ledger.effects() == dict.fromkeys(range(6), 1)
            assert await replicas[1].terminate() == 0
            assert {(await post(item("touch")))[0] for _ in range(6)} == {200}
