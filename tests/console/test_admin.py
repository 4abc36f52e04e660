"""The JSON API under /admin."""

import pytest

from tests.support import echo_tool, http, invoke, item, key_for, service_of, serving
from toolwire import Tool
from toolwire.core.errors import failure
from toolwire.core.toolset import SourceHealth


def with_canary(**options):
    service = service_of(echo_tool(version="1"), echo_tool(version="2", canary=10), **options)
    return service, key_for(service, "ops", operator=True)


async def test_a_script_reads_a_canarys_figures_and_rolls_it_back(store):
    service, key = with_canary(store=store)
    async with serving(service) as url:
        await invoke(url, item("echo", toolVersion="2"), key=key)
        service.store.calls.flush()
        rows = (await http(f"{url}/admin/rollouts", key=key)).json
        assert [(row["role"], row["percent"], row["calls"]) for row in rows] == [
            ("stable", 90, 0),
            ("canary", 10, 1),
        ]
        answer = await http(f"{url}/admin/rollouts", {"tool": "echo", "action": "rollback"}, key=key)
        assert [row["role"] for row in answer.json] == ["stable", "rolled back"]
        [result] = await invoke(url, item("echo", toolVersion="2"), key=key)
        assert result["errorDetail"]["reason"] == "unknown_version"


async def test_a_script_settles_an_unknown_outcome_once():
    async def pay(arguments, ctx):
        raise failure("connection_lost", "The backend went away.")

    service = service_of(Tool(name="pay", handler=pay))
    key = key_for(service, "ops", operator=True)
    async with serving(service) as url:
        await invoke(url, item("pay", idempotencyKey="order"), key=key)
        [unknown] = (await http(f"{url}/admin/unknowns", key=key)).json
        verdict = {"id": unknown["id"], "ran": True, "data": {"receipt": 7}}
        assert [(await http(f"{url}/admin/unknowns", verdict, key=key)).status for _ in range(2)] == [
            200,
            400,
        ]
        [result] = await invoke(url, item("pay", idempotencyKey="order"), key=key)
        assert result["toolOutputParam"] == {"receipt": 7}


async def test_only_an_operator_learns_why_a_source_is_down():
    service, key = with_canary()
    service.sources = [SourceHealth("files", "mcp", "common", "down", cause="It exited.")]
    async with serving(service, no_auth=True) as url:
        assert (await http(f"{url}/admin/sources")).status == 401
        assert (await http(f"{url}/admin/sources", key=key_for(service, "app", "admin"))).status == 403
        [source] = (await http(f"{url}/admin/sources", key=key)).json
        assert (source["name"], source["state"], source["cause"]) == ("files", "down", "It exited.")


@pytest.mark.parametrize(
    ("path", "body", "status", "says"),
    [
        ("rollouts", {"tool": "echo", "action": "set"}, 400, "A percent goes with"),
        ("rollouts", {"tool": "echo", "action": "set", "percent": 101}, 400, "from 0 to 100"),
        ("rollouts", {"tool": "echo", "action": "rollback", "verison": "1"}, 400, "verison"),
        ("rollouts", {"tool": "ecko", "action": "promote"}, 400, "Did you mean 'echo'"),
        ("rollouts", b"\xff{", 400, "cannot be read"),
        ("unknowns", {"id": "x", "ran": False, "data": {}}, 400, "has no data"),
        ("sources", {}, 405, "takes GET"),
        ("keys", None, 404, "/admin/rollouts"),
    ],
)
async def test_a_mistake_is_named_and_changes_nothing(path, body, status, says):
    service, key = with_canary()
    async with serving(service) as url:
        answer = await http(f"{url}/admin/{path}", body, key=key)
    assert answer.status == status and says in answer.json["message"]
    assert service.catalog.find("echo").canaries == {"2": 10}
