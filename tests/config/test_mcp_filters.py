"""What an mcpServers file switches off or filters out is not served."""

import json

import pytest
from aiohttp import web

from tests.support import echo_tool, mock, service_of, serving
from toolwire import Access, ConfigError
from toolwire.gateway.targets import load_target

ALL = {"look", "move", "wipe"}


@pytest.fixture
def tools_of(tmp_path):
    """The tools that are served of server `a`, given its keys and the keys beside `mcpServers`."""

    async def listed(keys, top_level=None):
        async with serving(service_of(*map(echo_tool, ALL))) as url:
            servers = {"a": {"url": f"{url}/mcp"} | keys, "b": {"url": f"{url}/mcp"}}
            file = tmp_path / "mcp.json"
            file.write_text(json.dumps({"mcpServers": servers} | (top_level or {})))
            async with load_target(str(file)) as service, Access(service) as access:
                ids = {tool.id for tool in await access.list_tools()}
        assert {f"b.{name}" for name in ALL} <= ids
        return {id.removeprefix("a.") for id in ids if id.startswith("a.")}

    return listed


@pytest.mark.parametrize(
    ("keys", "served"),
    [
        ({"enabled": True, "disabled": "false", "autoApprove": ["look"], "alwaysAllow": ["look"]}, ALL),
        ({"disabledAutoApproveTools": ["wipe"], "tools": ["*"], "excludeTools": None}, ALL),
        ({"excludeTools": ["wipe"], "disabledTools": []}, {"look", "move"}),
        ({"disabled_tools": ["wipe"], "blockedTools": "move"}, {"look"}),
        ({"tools": ["look"]}, {"look"}),
        ({"allowedTools": []}, set()),
        ({"enabled_tools": ["look", "move"], "includeTools": ["m*", "wipe"]}, {"move"}),
        ({"tools": ["*"], "includeTools": ["*e"], "toolBlacklist": ["wipe"]}, {"move"}),
        ({"tools": {"include": ["look", "wipe"], "exclude": "wipe", "prompts": False}}, {"look"}),
        ({"tools": {"wipe": False, "move": {"enabled": False}, "look": True}}, {"look"}),
        ({"options": {"toolFilter": {"mode": "block", "list": ["wipe"]}}}, {"look", "move"}),
        ({"toolFilters": {"rejected": ["wi", "^m.*e$"]}}, {"look"}),
        ({"tool_configuration": {"enabled": True, "allowed_tools": ["look"]}}, {"look"}),
    ],
)
async def test_filters_hold_together(tools_of, keys, served):
    assert await tools_of(keys) == served


@pytest.mark.parametrize(
    ("keys", "top_level"),
    [
        ({"enabled": False, "include_tags": ["unread"]}, {}),
        ({"enabled": "false"}, {}),
        ({"isActive": False}, {}),
        ({"active": 0}, {}),
        ({"enabled": True, "disabled": True}, {}),
        ({"status": "paused"}, {}),
        ({"options": {"disabled": True}}, {}),
        ({}, {"disabledMcpjsonServers": ["a"]}),
        ({}, {"deniedMcpServers": [{"serverName": "a"}]}),
        ({}, {"mcp": {"excluded": ["a"]}}),
        ({}, {"allowMCPServers": ["b"]}),
        ({}, {"permissions": {"deny": ["mcp__a"]}}),
    ],
)
async def test_a_server_that_is_off_is_never_contacted(tools_of, keys, top_level):
    requests = []

    async def record(request):
        requests.append(request.path)
        return web.Response(status=404)

    async with mock(record) as url:
        assert await tools_of(keys | {"url": url}, top_level) == set()
    assert requests == []


async def test_a_rule_beside_the_servers_reaches_its_tool(tools_of):
    rules = {
        "permissions": {
            "allow": ["mcp__a__look"],
            "deny": ["Bash(rm:*)", "mcp__a__wipe", "mcp__other__look"],
        },
        "tools": {"exclude": ["a__move"]},
    }
    assert await tools_of({}, rules) == {"look"}


@pytest.mark.parametrize(
    ("keys", "top_level"),
    [
        ({"enabled": "${ON}"}, {}),
        ({"disabledTools": {"wipe": True}}, {}),
        ({"tools": [{"name": "look"}]}, {}),
        ({"exclude_tags": ["dangerous"]}, {}),
        ({"toolFilter": "^look"}, {}),
        ({"toolFilter": {"regex": "^look"}}, {}),
        ({"toolFilters": {"rejected": ["wipe|move"]}}, {}),
        ({"includeTools": ["l*"], "allowedTools": ["*k"]}, {}),
        ({}, {"excludeTools": ["wipe"]}),
        ({}, {"includeTools": ["look"]}),
        ({}, {"toolFilter": {"mode": "block", "list": ["wipe"]}}),
    ],
)
async def test_a_filter_that_cannot_be_applied_refuses_the_file(tools_of, keys, top_level):
    with pytest.raises(ConfigError, match=r"server|looks like a filter"):
        await tools_of(keys, top_level)
