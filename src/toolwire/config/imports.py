"""A source's tools as the gateway serves them: chosen, renamed and overridden by its policy."""

import fnmatch
from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any, NamedTuple

from toolwire.config.connection import Connection
from toolwire.config.settings import Overrides, Policy
from toolwire.core.context import Context
from toolwire.core.errors import ConfigError, suggest
from toolwire.core.tool import Handler, Tool
from toolwire.core.values import JsonObject
from toolwire.service.served import Served
from toolwire.sources.source import Offer
from toolwire.wire.names import imported_name

_DESCRIBING = [field.name for field in fields(Tool) if field.name != "handler"]
# Ends a loop through somebody else's gateway, which drops `via` and lengthens the id at each round.
_LONGEST_ID = 256


class Relay:
    """A handler that can be pointed elsewhere, so that a reconnect announces no tool that is as it was."""

    connection: Connection
    handler: Handler

    async def __call__(self, arguments: JsonObject, ctx: Context) -> Any:
        return await self.connection.call(self.handler, arguments, ctx)


class Imported(NamedTuple):
    served: Served
    options: dict[str, Any]
    relay: Relay
    handler: Handler


class Importer:
    def __init__(
        self, source: str, gateway_id: str, levels: tuple[str, ...], prepare: Callable[[Tool], Served]
    ) -> None:
        self._source = source
        self._gateway_id = gateway_id
        self._levels = levels
        self._prepare = prepare
        self._known: dict[tuple[str, str], Imported] = {}

    def take(self, offer: Offer, policy: Policy, *, keeps_ids: bool) -> tuple[list[Imported], dict[str, str]]:
        """The tools, and the reason for each that is missing. One faulty tool costs only itself."""
        skipped = {id: reason for id, reason in offer.skipped.items() if _is_chosen(policy, id)}
        taken: dict[tuple[str, str], Imported] = {}
        for tool in offer.tools:
            if _is_chosen(policy, tool.id, tool.name):
                try:
                    taken[tool.id, tool.version] = self._import(tool, policy, keeps_ids)
                except ConfigError as error:
                    skipped[tool.id] = str(error)
        self._known = taken
        words = {*offer.skipped, *(word for tool in offer.tools for word in (tool.id, tool.name))}
        for pattern in (*policy.tools, *(policy.include or ()), *policy.exclude):
            if pattern not in words and (pattern in policy.tools or not _fits([pattern], words)):
                skipped[pattern] = (
                    f"The file names it, but the source has no such tool.{suggest(pattern, words)}"
                )
        return list(taken.values()), skipped

    def _import(self, tool: Tool, policy: Policy, keeps_ids: bool) -> Imported:
        if self._gateway_id in tool.via or len(tool.id) > _LONGEST_ID:
            raise ConfigError("It comes from this gateway itself: the gateways form a loop.")
        options = {name: getattr(tool, name) for name in _DESCRIBING}
        options["via"] = (*tool.via, self._gateway_id)
        if not keeps_ids:
            options |= {"id": f"{self._source}.{tool.id}", "name": imported_name(self._source, tool.name)}
        options |= _overridden(policy)
        if policy.description:
            options["description"] = f"{policy.description}\n\n{tool.description}".strip()
        options |= _overridden(policy.tools.get(tool.id) or policy.tools.get(tool.name) or Overrides())
        if options["authority"] not in self._levels:
            raise ConfigError(f"Its authority {options['authority']!r} is no level here. Set one for it.")
        known = self._known.get((tool.id, tool.version))
        if known is not None and known.options == options:
            return known._replace(handler=tool.handler)
        relay = Relay()
        return Imported(self._prepare(Tool(handler=relay, **options)), options, relay, tool.handler)


def _overridden(overrides: Overrides) -> dict[str, Any]:
    options = {name: getattr(overrides, name) for name in ("authority", "effect", "timeout", "description")}
    options["strict_output"] = None if overrides.output is None else overrides.output == "strict"
    return {name: value for name, value in options.items() if value is not None}


def _is_chosen(policy: Policy, *words: str) -> bool:
    return (policy.include is None or _fits(policy.include, words)) and not _fits(policy.exclude, words)


def _fits(patterns: Iterable[str], words: Iterable[str]) -> bool:
    return any(
        word == pattern or fnmatch.fnmatchcase(word, pattern) for pattern in patterns for word in words
    )
