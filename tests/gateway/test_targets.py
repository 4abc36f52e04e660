"""A Python file that is a part of a package, and the words that an imported tool keeps."""

import sys

import pytest

from tests.support import echo_tool, service_of, serving, write
from toolwire import Access, ConfigError
from toolwire.gateway.python import PythonTarget
from toolwire.gateway.targets import load_target


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    targets = []

    def made(files, main):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            write(tmp_path / name, text)
        targets.append(PythonTarget(str(tmp_path / main)))
        return targets[-1]

    yield made
    for target in targets:
        target.forget_modules()


@pytest.mark.parametrize(
    ("main", "line", "more"),
    [
        ("shop/main.py", "from .names import NAME", {}),
        ("shop/main.py", "from shop.names import NAME", {"shop/__init__.py": ""}),
        ("shop/main.py", "from names import NAME", {"shop/__init__.py": ""}),
        ("shop/main.py", "from .names import NAME", {"shop/__init__.py": "from .main import service"}),
        ("shop/api/main.py", "from ..names import NAME", {}),
        ("shop/__init__.py", "from .names import NAME", {}),
    ],
)
def test_a_file_may_import_from_its_package(load, tmp_path, main, line, more):
    source = f"from toolwire import Service\n{line}\nservice = Service(NAME)"
    target = load({main: source, "shop/names.py": "NAME = 'a'"} | more, main)
    assert target.load().name == "a"
    assert tmp_path / "shop/names.py" in target.files()
    write(tmp_path / "shop/names.py", "NAME = 'edited'")
    assert target.load().name == "edited"


def test_a_package_whose_name_is_taken_is_refused(load):
    with pytest.raises(ConfigError, match="cannot be the package 'json'"):
        load({"json/main.py": "from . import decoder"}, "json/main.py").load()


@pytest.mark.parametrize(
    ("source", "setting", "descriptions"),
    [
        ("db", 'description = ""', ["Look.", "db.查询: Ask."]),
        ("生产库", "", ["生产库.look: Look.", "生产库.查询: Ask."]),
        (
            "库",
            'description = "Live."\ntools.look.description = "Mine."',
            ["Mine.", "库.查询: Live.\n\nAsk."],
        ),
    ],
)
async def test_a_description_has_the_words_that_the_name_lost(tmp_path, source, setting, descriptions):
    upstream = service_of(echo_tool("look", description="Look."), echo_tool("查询", description="Ask."))
    async with serving(upstream) as url:
        file = write(tmp_path / "toolwire.toml", f'[sources."{source}"]\ngbz185 = "{url}"\n{setting}')
        async with load_target(str(file)) as service, Access(service) as access:
            assert [tool["function"]["description"] for tool in await access.export("openai")] == descriptions
