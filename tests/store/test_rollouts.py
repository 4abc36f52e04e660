"""An order that would change no traffic, or bring back a withdrawn version, is refused."""

from tests.support import echo_tool, http, invoke, item, key_for, run, service_of, serving


def three_versions(store):
    canaries = {"1.0": None, "1.1": 10, "1.2": 10}
    service = service_of(*(echo_tool(version=v, canary=share) for v, share in canaries.items()), store=store)
    return service, key_for(service, "ops", operator=True)


async def test_only_restoring_brings_back_a_withdrawn_version(store):
    service, key = three_versions(store)
    async with serving(service) as url:

        async def order(action, version, **more):
            body = {"tool": "echo", "action": action, "version": version, **more}
            return await http(f"{url}/admin/rollouts", body, key=key)

        await order("rollback", "1.1")
        for refused in (await order("set", "1.1", percent=0), await order("promote", "1.1")):
            assert (refused.status, b"restore" in refused.body) == (400, True)
        [pinned] = await invoke(url, item("echo", toolVersion="1.1"), key=key)
        assert pinned["errorDetail"]["reason"] == "unknown_version"
        assert (await order("restore", "1.2")).status == 400
        assert (
            "1.1 canary (0%)"
            in run("rollout", "restore", "echo", "--version", "1.1", "--store", store).stderr
        )
        assert [row["percent"] for row in (await order("promote", "1.1")).json] == [0, 90, 10]


async def test_a_version_below_the_stable_one_is_not_promoted(tmp_path):
    service, key = three_versions(tmp_path / "store.db")
    async with serving(service) as url:
        await http(f"{url}/admin/rollouts", {"tool": "echo", "action": "promote"}, key=key)
        for words in (("promote", "echo"), ("set", "echo", "50")):
            done = run("rollout", *words, "--version", "1.1", "--store", tmp_path / "store.db")
            assert (done.returncode, "1.2 is stable" in done.stderr) == (2, True)
        rows = (await http(f"{url}/admin/rollouts", {"tool": "echo", "action": "rollback"}, key=key)).json
        assert [row["percent"] for row in rows] == [90, 10, 0]
