import asyncio
import json

import pytest

from tests.support import eventually, http, invoke, item, run, serving
from toolwire import Access, ConfigError, Service


def two_versions(store=None, canary=10):
    service = Service(store=store)
    service.tool(lambda: "1.9", name="which", version="1.9", effect="read")
    service.tool(lambda: "1.10", name="which", version="1.10", effect="read", canary=canary)
    return service


async def versions(access, count):
    return [(await access.session(f"user-{n}").list_tools())[0].version for n in range(count)]


async def rollout(store, *words):
    return await asyncio.to_thread(run, "rollout", *words, "--store", store)


async def test_a_tenth_of_ten_thousand_sessions_get_the_canary_and_raising_it_moves_none_back():
    async with Access(two_versions()) as tenth, Access(two_versions(canary=25.5)) as quarter:
        before, after = await versions(tenth, 10_000), await versions(quarter, 10_000)
    assert 900 <= before.count("1.10") <= 1100
    assert 2400 <= after.count("1.10") <= 2700
    assert ("1.10", "1.9") not in zip(before, after, strict=True)


async def test_the_version_listed_is_the_version_run_on_every_replica_and_in_every_dialect(store):
    async with (
        serving(two_versions(store, 50)) as first_url,
        serving(two_versions(store, 50)) as other,
        Access(first_url) as access,
    ):
        seen = set()
        for id in (f"用户 {n}" for n in range(20)):
            session = access.session(id)
            agreed = {
                (await session.call("which")).data["result"],
                (await session.list_tools())[0].version,
                (await session.search("which"))[0].version,
                (await session.call("which")).data["result"],
                (await invoke(other, item("which"), sessionId=id))[0]["toolVersion"],
                (await http(f"{other}/function-call/tools?trace_id={id}")).json[0]["version"],
                (await http(f"{other}/function-call/invoke", {"tool_id": "which", "trace_id": id})).json[
                    "data"
                ]["result"],
            }
            assert len(agreed) == 1
            seen |= agreed
        assert seen == {"1.9", "1.10"}
        assert (await http(f"{first_url}/function-call/tools")).json[0]["version"] == "1.9"


async def test_an_operator_sets_promotes_and_rolls_back(store):
    service = two_versions(store, canary=0)
    async with serving(service) as url, Access(url) as access:

        async def is_at(version):
            return (await access.list_tools())[0].version == version

        assert "1.10 canary (99.9%)" in (await rollout(store, "set", "which", "99.9%")).stderr
        await eventually(lambda: service.catalog.find("which").canaries == {"1.10": 99.9})
        await rollout(store, "promote", "which")
        await eventually(lambda: is_at("1.10"))
        session = access.session("s")
        assert (await session.call("which")).version == "1.10"
        await session.call("which", {"stray": 1})
        for _ in range(2):
            assert (await rollout(store, "rollback", "which")).returncode == 0
        await eventually(lambda: is_at("1.9"), seconds=2)
        assert (await session.call("which")).version == "1.9"
        assert (await session.call("which", version="1.10")).error.reason == "unknown_version"
        assert "no version below" in (await rollout(store, "rollback", "which", "--version", "1.9")).stderr
    shown = json.loads((await rollout(store, "show", "--json")).stdout)
    assert [
        (row["role"], row["percent"], row["calls"], row["caller_errors"], row["tool_errors"]) for row in shown
    ] == [
        ("stable", 100, 1, 0, 0),
        ("rolled back", 0, 2, 1, 0),
    ]


async def test_a_session_that_pinned_a_canary_leaves_it_before_any_notice(connect):
    service = two_versions(canary=99.99)
    session = (await connect(service)).session("s")
    assert (await session.list_tools())[0].version == "1.10"
    service.store.rollouts.set("which", None)
    assert (await session.call("which")).data == {"result": "1.9"}


@pytest.mark.parametrize("canary", [-1, 101, "10", True, float("nan")])
def test_a_canary_is_a_percent(canary):
    with pytest.raises(ConfigError, match="percent"):
        two_versions(canary=canary)
