"""The store that a served file gets unless it names one."""

import asyncio
import os
import subprocess
import sys

import pytest

from tests.support import eventually, free_port, http, invoke, item, program, run, served, write

TOOLS = """
from toolwire import Service
service = Service("{name}", {options})

@service.tool
def pay(note: str = "") -> str:
    with open("{ledger}", "a") as ledger:
        print("{name}", file=ledger)
    return "{name}"
"""
PAY = item("pay", idempotencyKey="k")


def tools(file, name="shop", options="", more=""):
    file.parent.mkdir(exist_ok=True)
    return write(file, TOOLS.format(name=name, options=options, ledger=file.parent / "ledger") + more)


async def pay_once(target, *options, sent=PAY, **fields):
    with served(target, *options) as process:
        [result] = await invoke(process.url, sent, **fields)
    return result.get("errorDetail", {}).get("reason") or result.get("replayed", False)


@pytest.mark.parametrize("variable", [False, True])
async def test_an_app_shares_its_claims_and_keys_with_its_workers_and_the_commands(tmp_path, variable):
    tools(tmp_path / "shop" / "main.py", more="from toolwire import create_app\napp = create_app(service)")
    env, port = os.environ | {"TOOLWIRE_STORE": str(tmp_path / "named.db") if variable else ""}, free_port()
    command = [sys.executable, "-m", "uvicorn", "shop.main:app", f"--app-dir={tmp_path}", "--workers=2"]
    with subprocess.Popen(
        [*command, f"--port={port}", "--log-level=error"], cwd=tmp_path / "shop", env=env
    ) as server:
        try:
            store = tmp_path / ("named.db" if variable else ".toolwire/toolwire.db")
            await eventually(store.exists)
            key = run("keys", "create", "ann", "--operator", cwd=tmp_path, env=env).stdout.strip()
            url = f"http://127.0.0.1:{port}"
            await asyncio.gather(*(invoke(url, PAY, key=key) for _ in range(20)))
            assert (await http(f"{url}/admin/unknowns", key=key)).status == 200
        finally:
            server.terminate()
    assert (tmp_path / "shop" / "ledger").read_text() == "shop\n"
    assert (tmp_path / ".toolwire").exists() != variable


async def test_a_target_keeps_its_claims_when_renamed_or_put_behind_a_gateway_and_shares_none(tmp_path):
    first = tools(tmp_path / "tools.py")
    assert await pay_once(first) is False
    assert await pay_once(write(tmp_path / "toolwire.toml", '[sources.own]\npython = "tools.py"')) is True
    assert await pay_once(tools(tmp_path / "staging.py")) == "key_reused"
    assert await pay_once(first.rename(tmp_path / "renamed.py")) is True
    assert await pay_once(tools(tmp_path / "other.py", name="other")) == "key_reused"
    assert (tmp_path / "ledger").read_text() == "shop\n"

    subprocess.run([program("git"), "init", "-q"], cwd=tmp_path, check=True)
    untracked = subprocess.check_output(["git", "status", "--short", "-uall"], cwd=tmp_path, text=True)
    assert "renamed.py" in untracked
    assert ".toolwire" not in untracked


async def test_an_abandoned_write_of_another_target_is_not_adopted(tmp_path):
    slow = "import time\n@service.tool\ndef slow() -> str:\n    time.sleep(0.5)\n    return __name__"
    with (
        served(tools(tmp_path / "staging.py", more=slow)) as staging,
        served(tools(tmp_path / "production.py", more=slow)) as production,
    ):
        await invoke(staging.url, item("slow", timeout=0.3))
        assert (await invoke(production.url, item("slow")))[0]["toolOutputParam"] == {"result": "production"}
        assert (await invoke(staging.url, item("slow")))[0]["replayed"]


def test_a_key_is_not_made_in_a_store_that_no_service_would_use(tmp_path):
    write(tmp_path / "pyproject.toml", "[tool.uv.sources]")
    write(tmp_path / "setup.py", "# builds the service")
    refused = run("keys", "create", "ann", cwd=tmp_path)
    assert (refused.returncode, refused.stdout, "--store" in refused.stderr) == (2, "", True)
    assert not (tmp_path / ".toolwire").exists()
    tools(tmp_path / "tools.py")
    assert run("keys", "create", "ann", cwd=tmp_path).returncode == 0


async def test_a_gateway_does_not_start_without_a_python_sources_store_or_levels(tmp_path):
    store, inner = tmp_path / "own.db", tmp_path / "inner" / "tools.py"
    tools(tmp_path / "named.py", options=f"store={str(store)!r}")
    tools(tmp_path / "levels.py", options="levels=['guest', 'common']")
    run("keys", "create", "ann", cwd=tools(inner).parent, check=True)
    for source, said in (
        ("named.py", "own.db"),
        ("levels.py", 'levels = ["guest","common"]'),
        (inner, "--store"),
    ):
        refused = run(
            "serve", write(tmp_path / "toolwire.toml", f'[sources.own]\npython = "{source}"'), "--port=0"
        )
        assert (refused.returncode, said in refused.stderr) == (2, True), refused.stderr
    text = 'levels = ["guest", "common", "admin"]\n[sources.own]\npython = "levels.py"'
    assert await pay_once(write(tmp_path / "toolwire.toml", text)) == "forbidden"
    assert (
        await pay_once(
            write(tmp_path / "toolwire.toml", '[sources.own]\npython = "named.py"'), "--store", store
        )
        is False
    )


async def test_a_python_source_keeps_its_arguments_out_of_the_gateways_log(tmp_path):
    tools(tmp_path / "tools.py", options="log_arguments=False")
    with served(write(tmp_path / "toolwire.toml", '[sources.own]\npython = "tools.py"')) as process:
        notes = ({"note": "a diagnosis"}, {"note": ["a diagnosis", 2]}, {"note": 20261229})
        await invoke(process.url, *(item("pay", note) for note in notes))
    assert len(run("calls", "--json", cwd=tmp_path).stdout.splitlines()) == 3
    stored = b"".join(file.read_bytes() for file in (tmp_path / ".toolwire").iterdir())
    assert b"diagnosis" not in stored
