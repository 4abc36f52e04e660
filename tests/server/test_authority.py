"""Who is admitted, and what each caller may see. The rules of keys' commands and of `authenticate` are elsewhere."""

import json
import time

import pytest

from tests.support import app_of, echo_tool, http, invoke, item, key_for, service_of, serving
from toolwire import Caller
from toolwire.store.store import Store


async def listed(url, key=None):
    return [tool["tool_id"] for tool in (await http(f"{url}/function-call/tools", key=key)).json]


@pytest.mark.parametrize(
    ("client", "status"), [(("127.0.0.1", 1), 200), (("192.0.2.1", 1), 401), (None, 401)], ids=str
)
async def test_only_a_loopback_peer_is_local_whatever_its_host_header_says(client, status):
    scope = {"type": "http", "method": "GET", "path": "/function-call/tools", "query_string": b""}
    scope |= {"client": client, "http_version": "1.1", "headers": [(b"host", b"localhost")]}
    sent = []

    async def send(event):
        sent.append(event)

    await app_of(service_of())(scope, None, send)
    assert sent[0]["status"] == status


async def test_a_key_or_a_link_made_by_another_process_works_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("toolwire.store.settings._POLL_SECONDS", 60)
    async with serving(service_of(echo_tool(), store=tmp_path / "store.db")) as url:
        keys = Store(tmp_path / "store.db").keys
        assert await listed(url, keys.create(Caller("new"), expires_at=time.time() + 600)) == ["echo"]
        assert (await http(f"{url}/admin/sources", key=keys.create_sign_in(600))).status == 200


async def test_a_sign_in_link_is_no_way_around_the_check_of_origins():
    service = service_of()
    async with serving(service) as url:
        link = service.store.keys.create_sign_in(600)
        answer = await http(f"{url}/admin/sources", key=link, headers={"Origin": "https://other.example"})
    assert answer.status == 403


async def test_metrics_are_for_operators_once_there_is_a_key():
    service = service_of()
    async with serving(service) as url:
        assert (await http(f"{url}/metrics")).status == 200
        keys = [key_for(service, "plain"), key_for(service, "operator", operator=True)]
        assert [(await http(f"{url}/metrics", key=key)).status for key in keys] == [403, 200]


async def test_a_list_follows_the_catalog_and_leaves_out_a_tool_whose_only_version_is_rolled_back():
    service = service_of(echo_tool("a"), echo_tool("a", version="2.0.0"))
    async with serving(service) as url:
        assert await listed(url) == ["a"]
        service.add(echo_tool("b"))
        assert await listed(url) == ["a", "b"]
        service.store.settings.load()
        service.store.rollouts.set("a", None)
        service.remove("a", "1.0.0")
        assert await listed(url) == ["b"]


async def test_an_unknown_tool_suggests_only_what_the_caller_may_see():
    service = service_of(echo_tool("refund_order", authority="admin"), echo_tool("read_order"))
    async with serving(service) as url:
        [refused] = await invoke(url, item("refund_ordr"))
    assert refused["errorDetail"]["reason"] == "unknown_tool"
    assert "refund_order" not in json.dumps(refused)
