"""`toolwire call`"""

import asyncio
import sys
from typing import Annotated

import typer

from toolwire.cli.output import say, show_corrections, show_json
from toolwire.cli.targets import AsJson, Ca, Key, Target, is_url, open_access
from toolwire.core.errors import ConfigError
from toolwire.core.limits import Limits
from toolwire.core.result import CallError, Result
from toolwire.core.values import Json, JsonObject


def call(
    target: Target,
    tool: Annotated[str, typer.Argument(help="The tool's name or id.")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(help="name=value pairs, one JSON object, or - to read it from input."),
    ] = None,
    version: Annotated[str | None, typer.Option(help="Run exactly this version.")] = None,
    timeout: Annotated[float | None, typer.Option(min=0.001, help="Seconds to wait.")] = None,
    idempotency_key: Annotated[
        str | None, typer.Option(help="Makes it safe to repeat this command: a write runs once.")
    ] = None,
    key: Key = None,
    ca: Ca = None,
    as_json: AsJson = False,
) -> None:
    """Call a tool and print its data."""
    from toolwire.wire.gbz_service import write_result

    given = _read_words(arguments or [])
    if idempotency_key and not is_url(target):
        raise ConfigError("--idempotency-key needs a running service, which remembers it. Give its URL.")

    async def run() -> Result:
        async with open_access(target, key, ca) as access:
            values: JsonObject | str = given
            if not isinstance(given, str):
                try:
                    listed = [one for one in await access.list_tools() if tool in (one.id, one.name)]
                except CallError as error:
                    return error.result
                values = _typed(given, listed[0].input_schema if listed else {})
            return await access.call(
                tool, values, version=version, timeout=timeout, idempotency_key=idempotency_key
            )

    result = asyncio.run(run())
    if as_json:
        show_json({"success": result.success} | write_result(result))
        raise typer.Exit(0 if result.success else 1)
    show_corrections(result.corrections)
    if result.replayed:
        say("Replayed: this key's call had already run.")
    show_json(result.unwrap())


def _read_words(words: list[str]) -> str | dict[str, str]:
    """JSON text, or the pairs."""
    if words == ["-"]:
        return sys.stdin.read()
    if len(words) == 1 and words[0].lstrip().startswith("{"):
        return words[0]
    pairs: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not name or not equals:
            raise ConfigError(f"{word!r} is not name=value. Give such pairs, or one JSON object in quotes.")
        if name in pairs:
            raise ConfigError(f'{name} is given twice. For an array, write {name}=\'["a", "b"]\'.')
        pairs[name] = value
    return pairs


def _typed(pairs: dict[str, str], schema: JsonObject) -> JsonObject:
    """A shell has only text. It stays text wherever the parameter may be a string, so `007` keeps its zeros."""
    from toolwire.schema.repair.text import read_strictly
    from toolwire.schema.shape import Graph

    variants = Graph(schema).root.variants

    def value_of(name: str, text: str) -> Json:
        if any("string" in variant.member(name).types for variant in variants):
            return text
        try:
            return read_strictly(text, Limits().nesting)
        except ValueError:
            return text

    return {name: value_of(name, text) for name, text in pairs.items()}
