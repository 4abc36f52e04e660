"""What is kept for good. `python -m tests.test_public_surface` prints it as it is now."""

import inspect
import re

import pytest
import typer.main

import toolwire
import toolwire.agent
from tests.support import DATA, ROOT, http, serving
from toolwire import Access, Agent, CallError, Service, SyncAccess
from toolwire.cli import app

PINNED = (DATA / "public-surface.txt").read_text("utf-8").splitlines()
REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
# Users are handed these, and never make them.
GIVEN = {"Code", "ConfigError", "Context", "CallError", "Result", "ModelError"}
SET_WHEN_MADE = {"Service.name", "Remote.name", "Access.context", "CallError.result", "Agent.history"}


def parameters(name, function):
    """One line each, so that a new option is a new line."""
    declared = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    for position, one in enumerate(declared):
        place = f"{position}: " if one.kind <= one.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({place}{one.replace(annotation=one.empty)})"


def documented_members():
    for row in re.findall(r"^\|.*", REFERENCE.split("## Extras")[0], re.MULTILINE):
        names, _, members = (re.findall(r"`(\w+)`", cell) for cell in row.split("|")[1:4])
        yield from ((name, member) for name in names for member in members if member != "ToolInfo")


def python_surface():
    for module in (toolwire, toolwire.agent):
        for name in module.__all__:
            yield f"{module.__name__}.{name}"
            if name not in GIVEN:
                yield from parameters(name, getattr(module, name))
    for name, member in documented_members():
        yield f"{name}.{member}"
        if f"{name}.{member}" not in SET_WHEN_MADE:
            found = getattr(getattr(toolwire, name), member)
            yield from parameters(f"{name}.{member}", found) if inspect.isfunction(found) else ()


def command_surface(name, command):
    yield name
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for one in command.params:
        words = f"{arguments.index(one)}:" if one in arguments else "/".join(one.opts + one.secondary_opts)
        default = "required" if one.required else repr(one.default)
        yield f"{name} {words} {default}" + (f" ${one.envvar}" if one.envvar else "")
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from command_surface(f"{name} {word}", subcommand)


def surface():
    return list(dict.fromkeys([*python_surface(), *command_surface("toolwire", typer.main.get_command(app))]))


def test_nothing_public_is_lost_or_added_unnoticed():
    assert set(surface()) == set(PINNED)


def test_the_reference_names_every_export_and_command():
    names = [*toolwire.__all__, *toolwire.agent.__all__, *typer.main.get_command(app).commands]
    assert [name for name in names if f"`{name}`" not in REFERENCE] == []


def test_members_that_exist_only_on_instances():
    assert Service("mine").name == toolwire.Remote("http://127.0.0.1:1", name="mine").name == "mine"
    assert Access(Service()).context == {}
    with SyncAccess(Service()) as access, pytest.raises(CallError) as raised:
        access.call("absent").unwrap()
    assert raised.value.result.error.reason == "unknown_tool"
    assert Agent(Access(Service()), toolwire.agent.OpenAIModel("any", api_key="none")).history == []


async def test_every_route_answers():
    posted = ["/gbz185", "/function-call/invoke", "/mcp"]
    fetched = ["/function-call/tools", "/healthz", "/readyz", "/metrics", "/openapi.json", "/console"]
    fetched += ["/admin/rollouts", "/admin/unknowns", "/admin/sources"]
    async with serving(Service()) as url:
        for path, body in [*((path, {}) for path in posted), *((path, None) for path in fetched)]:
            assert (await http(url + path, body)).status not in (404, 405, 500), path


if __name__ == "__main__":
    print(*surface(), sep="\n")
