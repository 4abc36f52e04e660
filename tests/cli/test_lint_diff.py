import json

import pytest

from tests.support import eventually, http, run, served, write
from toolwire.examples.weather import META

TOOLS = '''
from toolwire import Service
from kinds import sizes

service = Service("shop")
print("loading")

@service.tool(version="{version}")
def order(size: sizes.Size) -> str:
    """{description}"""
'''


def project(folder, size="str", version="1.0", description="Order one cup of coffee."):
    (folder / "kinds").mkdir(parents=True, exist_ok=True)
    write(folder / "kinds" / "sizes.py", f"Size = {size}")
    return write(folder / "tools.py", TOOLS.format(version=version, description=description))


def test_lint_fails_on_an_error_and_not_on_a_warning(tmp_path):
    tools = project(tmp_path, "str | bool")
    done = run("lint", tools)
    assert done.returncode == 1
    assert "error: order: input.size: it has several types: boolean, string [one-type]\n  Give" in done.stdout
    done = run("lint", tools, "--ignore", "one-type", "--ignore", "legal-name", "--json")
    [finding] = json.loads(done.stdout)
    assert (done.returncode, finding["rule"], finding["severity"]) == (0, "parameter-description", "warning")


def test_strict_refuses_to_start(tmp_path):
    done = run("serve", project(tmp_path, description=""), "--strict", "--port", 0)
    assert done.returncode == 2 and "[tool-description]" in done.stderr


async def test_strict_refuses_an_edit(tmp_path):
    with served(project(tmp_path, "str | bool"), "--strict", "--ignore", "one-type", "--reload") as process:
        project(tmp_path, description="")
        await eventually(lambda: "[tool-description]" in process.log)
        [meta] = (await http(f"{process.url}/function-call/tools")).json
    assert meta["tool_desc"] == "Order one cup of coffee."


def test_two_copies_of_a_project_load_apart(tmp_path):
    old, new = project(tmp_path / "old", "float"), project(tmp_path / "new", "int")
    done = run("diff", old, "tools.py", cwd=new.parent)
    assert (done.returncode, done.stdout) == (
        1,
        "breaking: order: input.size: type changed from number to integer\n",
    )
    done = run("diff", old, project(tmp_path / "next", "int", "2.0"), "--json")
    found = [(change["location"], change["breaking"]) for change in json.loads(done.stdout)]
    assert (done.returncode, found) == (0, [("version", False), ("input.size", True)])


async def test_every_export_equals_its_service(tmp_path):
    with served(project(tmp_path)) as process:
        exports = [
            "\ufeff" + run("list", process.url, "--json").stdout.replace("\n", "\r\n"),
            (await http(f"{process.url}/gbz185", {"requestType": 1})).body.decode(),
            (await http(f"{process.url}/function-call/tools")).body.decode(),
        ]
        for export in exports:
            done = run("diff", write(tmp_path / "export.json", export), process.url)
            assert (done.returncode, done.stdout) == (0, "")


def test_a_single_document_equals_the_tool_declared_from_it(tmp_path):
    document = write(tmp_path / "meta.json", json.dumps(META))
    done = run("diff", document, "toolwire.examples.weather:service")
    assert (done.returncode, done.stdout) == (
        0,
        "compatible: query_weather: effect: changed from write to read\n",
    )


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (None, "No such file"),
        ('{"tool_id": "天气"}'.encode("gbk"), "not UTF-8"),
        (b"[{", "not valid JSON: line 1, column 3"),
        (b'{"tools": []}', "toolwire list TARGET --json"),
        (b'{"tool_id": "t", "input_schema": {"$ref": "#/gone"}}', "input schema of 't' is not valid"),
    ],
)
def test_a_bad_export_gets_one_message(tmp_path, content, advice):
    if content is not None:
        (tmp_path / "tools.json").write_bytes(content)
    done = run("lint", tmp_path / "tools.json")
    assert done.returncode == 2 and advice in done.stderr
