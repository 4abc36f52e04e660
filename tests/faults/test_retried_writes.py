"""No write happens twice, whatever is lost or killed.

TOOLWIRE_FAULT_WRITES=2000 is the full form, TOOLWIRE_FAULT_SEED picks other faults, and `pytest -s` shows the counts.
"""

import asyncio
import os
from collections import Counter

import pytest

from tests.faults.rig import Ledger, LossyProxy, RestartableServer, judge, write_through_crashes
from tests.support import run
from toolwire import Access

WRITES = int(os.environ.get("TOOLWIRE_FAULT_WRITES", "300"))
SEED = int(os.environ.get("TOOLWIRE_FAULT_SEED", "185"))
CRASHES = max(WRITES // 100, 2)


@pytest.mark.timeout(120 + WRITES // 4)
async def test_no_write_happens_twice_under_lost_replies_and_kills(tmp_path):
    store, ledger = tmp_path / "store.db", Ledger(tmp_path / "ledger")
    key = run("keys", "create", "writer", "--store", store).stdout.strip()
    async with (
        RestartableServer(store, ledger) as server,
        LossyProxy(server.port, loss=0.2, seed=SEED) as proxy,
        Access(proxy.url, key=key) as access,
    ):

        async def crash():
            server.kill()
            if server.kills % 4 == 1:  # a long outage, in which new writes use up their retries
                async with proxy.refusing():
                    await asyncio.gather(server.start(), asyncio.sleep(2))
            else:
                await server.start()

        results = await write_through_crashes(access, crash, writes=WRITES, crashes=CRASHES, seed=SEED)

    counts, violations = judge(results, ledger.effects())
    reasons = Counter(result.error.reason for result in results.values() if result.error)
    print(f"\n{WRITES} writes, {server.kills} kills, drops {proxy.drops}\n{counts}\n{reasons}")
    assert violations == []
    assert len(results) == WRITES
    # None of that means anything unless the faults struck, and writes got through them.
    assert server.kills == CRASHES
    assert proxy.drops.keys() == {"before", "in place", "partway"}
    assert counts["replayed"] > 0
    assert reasons["outcome_unknown"] > 0, "no kill fell between a claim and its result"
    assert counts["not run"] > 0
    assert counts["successful"] > WRITES / 3


async def test_the_rig_catches_a_caller_who_resends_under_a_new_key(tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    async with (
        RestartableServer(tmp_path / "store.db", ledger) as server,
        LossyProxy(server.port, loss=0.5, seed=SEED) as proxy,
        Access(proxy.url, retries=0) as access,
    ):

        async def insist(number):
            while not (result := await access.call("record", {"number": number, "pause": 0})).success:
                pass
            return number, result

        results = dict(await asyncio.gather(*map(insist, range(20))))

    assert any("happened 2 times" in violation for violation in judge(results, ledger.effects()).violations)
