"""The versions of one tool id."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from toolwire.core.caller import Caller
from toolwire.core.errors import failure
from toolwire.core.tool import EFFECTS, Effect, Tool, ToolInfo, version_order

ToolT = TypeVar("ToolT", bound=Tool)

_DESCRIBED = [field.name for field in dataclasses.fields(ToolInfo)]


class Family(Generic[ToolT]):
    """Immutable, so a call that holds one is safe from later changes."""

    __slots__ = ("_levels", "authority", "effect", "encoded", "id", "stable", "versions")

    def __init__(self, tools: Iterable[ToolT], ranks: Mapping[str, int]) -> None:
        ordered = sorted(tools, key=lambda tool: version_order(tool.version))
        self.versions = {tool.version: tool for tool in ordered}
        self.stable = ordered[-1]
        self.id = self.stable.id
        # A caller is authorised, and a claim taken, before a version is chosen. So the strictest speaks for all.
        self.effect: Effect = max((tool.effect for tool in ordered), key=EFFECTS.index)
        self.authority = max((tool.authority for tool in ordered), key=ranks.__getitem__)
        self.encoded: dict[tuple[str, str], bytes] = {}
        """Descriptions, by dialect and version."""
        self._levels = ranks

    def admits(self, caller: Caller) -> bool:
        """The one rule behind lists, notices, suggestions and calls."""
        high_enough = self._levels.get(caller.authority, -1) >= self._levels[self.authority]
        return high_enough and (caller.tools is None or caller.fits(self.id, self.stable.name))

    def choose(self, version: str | None) -> ToolT:
        """A stated version exactly, or else the current one."""
        if version is None:
            return self.stable
        if version in self.versions:
            return self.versions[version]
        offered = ", ".join(self.versions)
        raise failure("unknown_version", f"Tool {self.id!r} has no version {version!r}. It has: {offered}.")

    def listed(self) -> ToolInfo:
        """The current version, with the effect and the authority that really apply."""
        described = {name: getattr(self.stable, name) for name in _DESCRIBED}
        described.update(effect=self.effect, authority=self.authority)
        return ToolInfo(**described)
