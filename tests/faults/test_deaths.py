"""What a killed or frozen process, a stepped clock and a full disk leave of a write."""

import asyncio
import json
import resource
import signal
import sqlite3
import sys
from contextlib import closing, suppress

import aiohttp
import pytest

from tests.support import eventually, http, invoke, item, run, served, write
from toolwire.store.sqlite import Sqlite

SOURCE = """
    import asyncio, os, time
    from toolwire import Limits, Service

    true_time, offset = time.time, 0
    time.time = lambda: true_time() + offset
    service = Service(limits=Limits(lease_seconds=0.5))

    @service.tool(effect="read")
    async def step_clock(to: float) -> None:
        global offset
        offset = to

    @service.tool
    async def pay(order: str = "A17", password: str = "") -> int:
        with open("ledger", "a") as ledger:
            print(order, file=ledger)
        while order != "quick" and not os.path.exists("gate"):
            await asyncio.sleep(0.02)
        return 1
"""
KEYED = item("pay", idempotencyKey="k")


class Site:
    def __init__(self, folder, store):
        self.folder, self.store = folder, store
        self._file = write(folder / "tools.py", SOURCE)
        (folder / "ledger").touch()

    def serve(self):
        return served(self._file, "--store", self.store, cwd=self.folder)

    def open_gate(self):
        (self.folder / "gate").touch()

    def runs(self):
        return (self.folder / "ledger").read_text().split()

    async def begin(self, process, *items):
        before = len(self.runs())
        request = asyncio.create_task(invoke(process.url, *items))
        await eventually(lambda: len(self.runs()) == before + len(items))
        return request

    def printed(self, *command):
        return [
            json.loads(line) for line in run(*command, "--json", "--store", self.store).stdout.splitlines()
        ]


async def outcome(process, sent):
    [result] = await invoke(process.url, sent)
    return result.get("errorDetail", {}).get("reason") or ("replayed" if result.get("replayed") else "ran")


async def kill(process, request):
    process.kill()
    with suppress(aiohttp.ClientError):
        await request


async def test_an_unkeyed_resend_right_after_a_kill_runs_nothing_again(tmp_path, store):
    site, batch = Site(tmp_path, store), (item("pay", {"order": "quick"}), item("pay", {"order": "A17"}))
    with site.serve() as dying, site.serve() as other:
        await kill(dying, await site.begin(dying, *batch))
        assert await asyncio.gather(*(outcome(other, sent) for sent in batch)) == [
            "replayed",
            "outcome_unknown",
        ]
        assert site.runs() == ["quick", "A17"]

        [unknown] = site.printed("calls", "unknown")
        assert unknown["arguments"] == {"order": "A17"}
        [record] = site.printed("calls", "--request", unknown["request_id"])
        assert (record["reason"], record["arguments"]) == ("outcome_unknown", {"order": "A17"})
        settle = ("calls", "settle", unknown["id"], "--ran", "--store", store, "--data")
        refused = run(*settle, '{"result": "paid"}')
        assert (refused.returncode, "integer" in refused.stderr) == (2, True), refused.stderr
        assert run(*settle, '{"result": 1}').returncode == 0
        assert await outcome(other, batch[1]) == "replayed"


async def test_a_resend_that_was_waiting_when_its_process_died_frees_its_key(tmp_path, store):
    site, resend = Site(tmp_path, store), KEYED | {"generatedKey": True}
    with site.serve() as running, site.serve() as dying:
        assert await outcome(running, item("pay", timeout=0.3)) == "deadline"
        adopter = asyncio.create_task(invoke(dying.url, resend))
        await asyncio.sleep(0.4)
        assert await outcome(running, resend) == "in_progress"
        await kill(dying, adopter)
        site.open_gate()

        async def is_replayed():
            return await outcome(running, resend) == "replayed"

        await eventually(is_replayed)
    assert (site.runs(), site.printed("calls", "unknown")) == (["A17"], [])


async def test_a_process_that_was_only_frozen_gets_its_claim_back(tmp_path, postgres):
    site = Site(tmp_path, postgres.new_database())
    with site.serve() as frozen, site.serve() as other:
        request = await site.begin(frozen, KEYED)
        # Frozen in mid-commit it holds its lease's row, and nobody can declare it dead.
        for _ in range(10):
            frozen.popen.send_signal(signal.SIGSTOP)
            await asyncio.sleep(0.7)
            verdict = await outcome(other, KEYED)
            frozen.popen.send_signal(signal.SIGCONT)
            if verdict == "outcome_unknown":
                break
        assert verdict == "outcome_unknown"

        async def is_running():
            return await outcome(other, KEYED) == "in_progress"

        await eventually(is_running)
        site.open_gate()
        await request
        assert await outcome(other, KEYED) == "replayed"


async def test_a_stepped_clock_neither_kills_a_live_write_nor_keeps_a_dead_one_alive(tmp_path):
    site = Site(tmp_path, tmp_path / "store.db")
    with site.serve() as stepped, site.serve() as other:
        request = await site.begin(stepped, KEYED)
        for seconds in (30, -3600, 0):
            for process in (other, stepped):
                await invoke(process.url, item("step_clock", {"to": seconds}))
            assert await outcome(other, KEYED) == "in_progress"
        await invoke(stepped.url, item("step_clock", {"to": 3600}))
        await asyncio.sleep(0.3)
        await kill(stepped, request)
    assert [unknown["idempotency_key"] for unknown in site.printed("calls", "unknown")] == ["k"]


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's file size")
async def test_a_full_disk_refuses_new_writes_and_tells_the_truth_about_old_ones(tmp_path):
    site, paid = Site(tmp_path, tmp_path / "store.db"), item("pay", {"order": "quick"}, idempotencyKey="paid")
    with site.serve() as process:

        async def is_ready(expected):
            return ((await http(f"{process.url}/readyz")).json["status"] == "ready") == expected

        assert [await outcome(process, sent) for sent in (paid, item("pay", timeout=0.3))] == [
            "ran",
            "deadline",
        ]
        await asyncio.sleep(0.1)
        limit = resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, (1, limit[1]))
        new, resent, unkeyed = await invoke(
            process.url, paid | {"idempotencyKey": "new"}, paid, item("pay"), parallel=True
        )
        assert (new["errorDetail"]["reason"], new["errorDetail"]["executed"]) == ("store_unavailable", "no")
        assert resent["replayed"]
        assert (unkeyed["errorDetail"]["reason"], unkeyed["errorDetail"]["executed"]) == (
            "store_unavailable",
            "unknown",
        )
        assert await is_ready(False)
        site.open_gate()
        resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, limit)
        await eventually(lambda: is_ready(True))
        assert await outcome(process, item("pay")) == "replayed"


def test_sqlite_checkpoints_only_while_no_other_connection_can_write(tmp_path, monkeypatch):
    path, could_write, connect = tmp_path / "store.db", [], sqlite3.connect

    def try_to_write():
        with closing(connect(path, timeout=0)) as other:
            try:
                other.execute("BEGIN IMMEDIATE")
                could_write.append(True)
            except sqlite3.OperationalError:
                could_write.append(False)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(lambda sql: "wal_checkpoint" in sql and try_to_write())
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    with closing(Sqlite(path)) as database:
        assert database.query("PRAGMA wal_autocheckpoint") == [(0,)]
        database.query("CREATE TABLE filler (text)")
        for _ in range(40):
            with database.transaction() as connection:
                connection.change("INSERT INTO filler VALUES (?)", "x" * 2**20)
        assert (tmp_path / "store.db-wal").stat().st_size < 18 * 2**20
    assert set(could_write) == {False}
