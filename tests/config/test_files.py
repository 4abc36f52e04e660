"""Gateway files as editors and desktop apps save them."""

import json
import os

import pytest

from tests.support import write
from toolwire import ConfigError
from toolwire.config.settings import read_settings

RUN = {"command": "run"}
ENV = {"env": {"K": "v"}}
USUAL = RUN | {"args": ["a"]} | ENV


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SHOP_TOKEN", "t0ken")
    monkeypatch.setenv("INPUT_SHOP_PAT", "typed")


@pytest.fixture
def read(tmp_path):
    def settings(content, name="project/mcp.json", encoding="utf-8"):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode(encoding))
        return read_settings(file)

    return settings


@pytest.fixture
def server(read):
    """The address and the policy of a file's only server."""
    return lambda entry, name="project/mcp.json", **beside: read(
        {"mcpServers": {"s": entry}} | beside, name
    ).sources["s"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_and_trailing_commas_are_read(read, encoding):
    text = """// 订单\r
    {"servers": { /* "old": {"command": "x"}, */ "//": "one", "//": "two",\r
      "s": {"command": "run", "args": ["https://h/*,]*/", 3.10, 80, true,], "command": "run"}, // the last
    }} // end"""
    [(address, _)] = read(text, "mcp.jsonc", encoding).sources.values()
    assert address.mcp == ["run", "https://h/*,]*/", "3.10", "80", "true"]


@pytest.mark.parametrize(
    "document",
    [
        {"mcp": {"servers": {"s": USUAL}}, "editor.tabSize": 2},
        {"mcp.servers": {"s": {"command": "run a", **ENV}}},
        {"context_servers": {"s": {"command": {"path": "run", "args": ["a"], **ENV}}}},
        {"mcp": {"s": {"type": "local", "command": ["run", "a"], "environment": {"K": "v"}}}},
        {"mcpServers": [{"name": "s", "transport": {"type": "stdio", **USUAL}}]},
        {"mcpServers": {"s": RUN | {"Args": ["a"], "baseUrl": "", **ENV}, "x": {"type": "inMemory"}}},
        {"s": USUAL},
        {"mcpServers": {}, "servers": {"s": USUAL}},
    ],
)
def test_each_apps_layout_gives_the_same_server(read, document):
    assert {name: (address.mcp, address.env) for name, (address, _) in read(document).sources.items()} == {
        "s": (["run", "a"], {"K": "v"})
    }


@pytest.mark.parametrize(
    ("entry", "address"),
    [
        ({"command": "/opt/My Tools/run"}, ["/opt/My Tools/run"]),
        ({"command": 'npx -y "my server"', "args": ["a b"]}, ["npx", "-y", "my server", "a b"]),
        ({"command": r'"C:\My Tools\run.exe" D:\data'}, [r"C:\My Tools\run.exe", r"D:\data"]),
        (
            {"command": "sh", "args": ["-c", "echo $SHOP_TOKEN a~/b ~b"]},
            ["sh", "-c", "echo $SHOP_TOKEN a~/b ~b"],
        ),
        ({"url": "http://h/sse", "httpUrl": "http://h/mcp"}, "http://h/mcp"),
        ({"type": "streamableHttp", "command": "npx", "baseUrl": "http://h/mcp"}, "http://h/mcp"),
        ({"serverUrl": "http://h/{env:SHOP_TOKEN}/${env:SHOP_TOKEN}"}, "http://h/t0ken/t0ken"),
    ],
)
def test_an_address_means_what_it_does_in_its_app(server, entry, address):
    assert server(entry)[0].mcp == address


@pytest.mark.parametrize(
    ("name", "project"),
    [
        ("project/.vscode/mcp.json", "project"),
        ("project/.kiro/settings/mcp.json", "project"),
        ("project/.mcp.json", "project"),
        ("project/.private/mcp.json", "project/.private"),
        ("home/.cursor/mcp.json", "here"),
        ("home/.config/Code/User/mcp.json", "here"),
    ],
)
def test_paths_start_at_the_project(read, tmp_path, name, project):
    arguments = ["${workspaceFolder}${/}a", "${workspaceFolderBasename}", "--root=~/a", "${userHome}"]
    settings = read({"servers": {"s": {"command": "~/run", "args": arguments}}}, name)
    folder, home = tmp_path / project, tmp_path / "home"
    assert settings.folder == folder
    assert settings.sources["s"][0].mcp == [
        f"{home}/run",
        f"{folder}{os.sep}a",
        folder.name,
        f"--root={home}/a",
        str(home),
    ]


def test_secrets_come_from_inputs_files_and_the_environment(server, tmp_path):
    write(tmp_path / "key.txt", "filed\n")
    env = {
        "A": "${input:shop-pat}",
        "B": "${input:user}",
        "C": "${file:../key.txt}",
        "D": "Bearer $SHOP_TOKEN",
    }
    inputs = [{"id": "shop-pat", "password": True}, {"id": "user", "default": "guest"}]
    address, _ = server(RUN | {"env": env | {"E": "pa$SHOP_TOKEN"}}, inputs=inputs)
    assert list(address.env.values()) == ["typed", "guest", "filed", "Bearer t0ken", "pa$SHOP_TOKEN"]
    assert address.variables["INPUT_SHOP_PAT_SECRET"] == "typed"
    assert server(RUN | {"args": ["$SHOP_TOKEN"]}, "project/.gemini/settings.json")[0].mcp == ["run", "t0ken"]


@pytest.mark.parametrize(
    ("keys", "name", "seconds", "warning"),
    [
        ({"timeout": 600}, "mcp.json", 600, ""),
        ({"timeout": "60"}, "mcp.json", 60, ""),
        ({"timeout": 60000}, "mcp.json", 60, ""),
        ({"timeout": 3600}, "cline_mcp_settings.json", 3600, ""),
        ({"timeout": 3000}, "project/.gemini/settings.json", 3, ""),
        ({"timeout": 3000}, "mcp.json", 3000, "timeout 3000 is read as seconds"),
        ({"timeout": "3000ms"}, "mcp.json", 3, ""),
        ({"requestTimeoutMs": 500, "startupTimeout": 9}, "mcp.json", 0.5, ""),
        ({"tool_timeout_sec": 7200}, "mcp.json", 7200, ""),
        ({"timeout": -1}, "mcp.json", None, "timeout is not applied"),
        ({"arg": ["a"]}, "mcp.json", None, "arg is not applied. Did you mean args?"),
        ({"env": {"A": "$NOT_SET_ANYWHERE"}}, "mcp.json", None, "not set in the environment"),
    ],
)
def test_a_setting_is_applied_or_else_named(server, caplog, keys, name, seconds, warning):
    assert server(RUN | keys, name)[1].timeout == seconds
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


@pytest.mark.parametrize(
    "rules",
    [
        {"tools": {"db*": False, "on_wipe": False, "bash": False}},
        {"permission": {"db_*": "deny", "on_wipe": "deny", "on_look": "ask"}},
        {"permissions": [{"action": name, "effect": "deny"} for name in ("db_*", "on_wipe")]},
    ],
)
def test_opencodes_rules_hold(read, rules):
    sources = read({"mcp": {"on": RUN, "db": RUN}} | rules).sources
    assert {name: policy.exclude for name, (_, policy) in sources.items()} == {"on": ["wipe"]}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"servers": {"s": {"command": "a"}, "s": {"command": "b"}}}', "'s' is given twice"),
        (
            '{"servers": {"s": {"command": "a", "disabled": true, "disabled": false}}}',
            "'disabled' is given twice",
        ),
        ('// 注释\n{"servers":\n {"s": {"command": "C:\\Users\\new"}}}', r"line 3, .* Windows path"),
        ({"servers": {"s": RUN}, "mcpServers": {"s": {"command": "b"}}}, "two servers are named 's'"),
        ({"servers": {"s": RUN | {"env": {"A": "1"}, "environment": {"B": "2"}}}}, "give its env"),
        ({"servers": {"s": RUN | {"args": ["${input:api-key}"]}}}, "Set INPUT_API_KEY"),
        ({"servers": {"s": RUN | {"args": ["${config:python.path}"]}}}, "only its editor knows"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_unclear_is_refused(read, content, said):
    with pytest.raises(ConfigError, match=said):
        read(content)
