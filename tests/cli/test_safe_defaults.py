"""Commands report a partial list, and keep credentials out of logs and away from other services."""

import asyncio
import json
import os
import re
import sqlite3
from contextlib import closing

import pytest
from aiohttp import web

from tests.agent.providers import openai_server, says
from tests.support import eventually, http, mock, run, served, write

TOOLS = '''
from toolwire import Service
service = Service()
@service.tool
def ping(options: dict[str, int] | None = None) -> str:
    """Say that the service is alive."""
    return "pong"
'''


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """The file and the URL of a gateway whose source `api` is down."""
    folder = tmp_path_factory.mktemp("gateway")
    write(folder / "tools.py", TOOLS)
    write(folder / "api.json", "{ cut off")
    sources = '[sources.own]\npython = "tools.py"\n[sources.api]\nopenapi = "api.json"\n'
    file = write(folder / "toolwire.toml", sources)
    with served(file) as process:
        yield {"file": file, "url": process.url}


def assert_incomplete(done):
    assert (done.returncode, done.stderr.splitlines()[-1].endswith("could not be read: api.")) == (1, True)


@pytest.mark.parametrize(
    ("command", "target"),
    [("list", "file"), ("list", "url"), ("export", "url"), ("lint", "file"), ("check", "url")],
)
def test_a_partial_list_is_printed_and_fails(gateway, command, target):
    done = run(command, gateway[target], *["--json"] * (command != "export"))
    assert_incomplete(done)
    assert json.loads(done.stdout)


async def test_a_partial_list_is_not_compared_even_when_saved(gateway, tmp_path):
    saved = tmp_path / "saved.json"
    saved.write_bytes((await http(f"{gateway['url']}/gbz185", {"requestType": 1})).body)
    whole = gateway["file"].with_name("tools.py")
    for done in (run("diff", whole, gateway["url"]), run("diff", saved, whole)):
        assert_incomplete(done)
        assert done.stdout == ""


async def test_an_answer_from_a_partial_list_fails(gateway):
    async with openai_server([says("Hi")]) as model:
        words = ("chat", gateway["url"], "Hello", "--model", "mock", "--base-url", model.url)
        assert_incomplete(await asyncio.to_thread(run, *words))


def test_a_call_that_ran_succeeds_so_that_no_script_repeats_it(gateway):
    assert run("call", gateway["url"], "ping").returncode == 0
    assert run("call", gateway["url"], "api.pay").returncode == 1


def test_a_repeated_key_in_an_argument_is_refused(gateway):
    assert run("call", gateway["url"], "ping", 'options={"a": 1, "a": 2}').returncode == 1
    assert "twice" in run("check", gateway["url"], "--tool", "ping", "--arguments", '{"a": 1, "a": 2}').stderr


async def test_check_sends_only_a_key_that_it_was_given():
    sent = set()

    async def record(request):
        sent.add(request.headers.get("Authorization"))
        return web.Response(status=404)

    async with mock(record) as url:
        for words in ((), ("--key", "theirs")):
            await asyncio.to_thread(run, "check", url, *words, env=os.environ | {"TOOLWIRE_KEY": "mine"})
    assert sent == {None, "Bearer theirs"}


async def test_no_sign_in_link_is_made_for_a_log(tmp_path):
    store = tmp_path / "store.db"
    with served(write(tmp_path / "tools.py", TOOLS), "--store", store) as process:
        [line] = await eventually(lambda: re.findall("Console.*\n", process.log))
    assert "token" not in line and "keys create NAME --operator" in line
    with closing(sqlite3.connect(store)) as database:
        assert database.execute("SELECT * FROM toolwire_sign_ins").fetchall() == []
