"""What a gateway's file says, whether it is a `toolwire.toml` or an `mcpServers` document."""

import json
import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from toolwire.config.mcp_servers import as_sources
from toolwire.core.caller import DEFAULT_LEVELS
from toolwire.core.envelope import read_envelope
from toolwire.core.errors import ConfigError, suggest
from toolwire.core.limits import Limits
from toolwire.core.tool import Effect
from toolwire.core.values import Json, JsonObject

T = TypeVar("T")

_VARIABLE = re.compile(r"\$(\$?)\{(?:env:)?([^}]*?)(?::-([^}]*))?\}")
_OPTIONS_OF = {
    "python": (),
    "mcp": ("env", "cwd", "headers", "ca"),
    "openapi": ("base_url", "headers", "query", "ca"),
    "gbz185": ("key", "headers", "ca"),
}


class Overrides(msgspec.Struct, kw_only=True):
    authority: str | None = None
    effect: Effect | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, lt=1e9)] | None = None
    description: str | None = None
    output: Literal["strict", "warn"] | None = None
    envelope: Any = None
    """A table, or `false` for answers that have no envelope."""


class Policy(Overrides):
    """Which of a source's tools are offered, and how. Changing it needs no new connection."""

    include: list[str] | None = None
    exclude: list[str] = []
    tools: dict[str, Overrides] = {}


class Address(msgspec.Struct, kw_only=True):
    """How a source is reached."""

    python: str | None = None
    mcp: str | Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    openapi: str | None = None
    gbz185: str | None = None
    env: dict[str, str] = {}
    cwd: str | None = None
    headers: dict[str, str] = {}
    query: dict[str, str] = {}
    base_url: str | None = None
    key: str | None = None
    ca: str | None = None
    variables: dict[str, str] = {}
    """Not a setting: the environment's values that went into the others, since a name may show one to be a secret."""

    @property
    def kind(self) -> str:
        return next(kind for kind in _OPTIONS_OF if getattr(self, kind) is not None)


class ServiceSettings(msgspec.Struct, kw_only=True):
    name: str = "gateway"
    levels: tuple[str, ...] = DEFAULT_LEVELS
    repair: bool = True
    limits: Limits = Limits()


class Settings(msgspec.Struct):
    service: ServiceSettings
    sources: dict[str, tuple[Address, Policy]]


def read_text(file: Path) -> str:
    """A file that a user saved. Raises `ConfigError`."""
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{file} is not UTF-8 (see byte {error.start}). Save it as UTF-8.") from None


def read_settings(file: Path) -> Settings:
    """Raises `ConfigError`, with the file and the place in it."""
    text, is_json = read_text(file), file.suffix.lower() == ".json"
    try:
        return _settings({"sources": as_sources(json.loads(text))} if is_json else tomllib.loads(text))
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{file} is not valid JSON, which has no comments or trailing commas: {error}"
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file} is not valid TOML: {error}") from None
    except (ConfigError, RecursionError) as error:
        raise ConfigError(f"{file}: {error}") from None


def _settings(document: JsonObject) -> Settings:
    _check_keys(document, ("sources", *ServiceSettings.__struct_fields__), "the top level")
    _check_keys(document.get("limits", {}), [limit.name for limit in fields(Limits)], "limits")
    service = _convert(document, ServiceSettings, "the top level")
    tables = document.get("sources")
    if not isinstance(tables, dict):
        raise ConfigError('it names no source. Add one, as in: [sources.mine] python = "tools.py"')
    return Settings(service, {name: _source(name, table, service.levels) for name, table in tables.items()})


def _source(name: str, table: Json, levels: tuple[str, ...]) -> tuple[Address, Policy]:
    place = f"sources.{name}"
    if not name.strip() or not name.isprintable():
        raise ConfigError(f"{name!r} cannot be the name of a source.")
    known = [key for key in Address.__struct_fields__ + Policy.__struct_fields__ if key != "variables"]
    _check_keys(table, known, place)
    kinds = [kind for kind in _OPTIONS_OF if kind in table]
    if len(kinds) != 1:
        raise ConfigError(f"{place} needs exactly one of: {', '.join(_OPTIONS_OF)}.")
    reached = {key: value for key, value in table.items() if key in Address.__struct_fields__}
    for key in reached.keys() - {kinds[0], *_OPTIONS_OF[kinds[0]]}:
        raise ConfigError(f"{place}: {key} does not go with {kinds[0]}.")
    policy = _convert(table, Policy, place)
    for tool, overrides in table.get("tools", {}).items():
        _check_keys(overrides, Overrides.__struct_fields__, f"{place}.tools.{tool}")
    for where, rule in {
        "": policy,
        **{f".tools.{tool}": rule for tool, rule in policy.tools.items()},
    }.items():
        try:
            read_envelope(rule.envelope)
        except ConfigError as error:
            raise ConfigError(f"{place}{where}: {error}.") from None
    for level in {rule.authority for rule in (policy, *policy.tools.values())} - {None, *levels}:
        raise ConfigError(f"{place}: there is no authority {level!r}. The levels: {', '.join(levels)}.")
    variables: dict[str, str] = {}
    return _convert(_expanded(reached, place, variables) | {"variables": variables}, Address, place), policy


def _check_keys(table: Json, known: Iterable[str], place: str) -> None:
    """A misspelt `authority` must not leave a tool open."""
    if not isinstance(table, dict):
        raise ConfigError(f"{place} must be a table.")
    for key in table.keys() - set(known):
        nearest = suggest(key, known) or f" It takes: {', '.join(known)}."
        raise ConfigError(f"{place} has no setting {key!r}.{nearest}")


def _convert(table: JsonObject, kind: type[T], place: str) -> T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{place}: {str(error).replace('`$.', '`')}.") from None


def _expanded(value: Any, place: str, used: dict[str, str]) -> Any:
    """Also notes in `used` each variable that it fills in."""

    def look_up(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if default is None and name not in os.environ:
            raise ConfigError(f"{place} uses ${{{name}}}, which is not set in the environment.")
        used[name] = os.environ.get(name) or default or ""
        return used[name]

    if isinstance(value, dict):
        return {key: _expanded(member, place, used) for key, member in value.items()}
    if isinstance(value, list):
        return [_expanded(item, place, used) for item in value]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value
