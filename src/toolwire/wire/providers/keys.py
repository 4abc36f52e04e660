"""Aliases for the parameter keys that a provider would refuse, such as Chinese ones."""

import re
from collections.abc import Iterator

from toolwire.core.values import Json, JsonObject
from toolwire.schema.shape import Graph
from toolwire.wire.names import legal_name
from toolwire.wire.providers.sound import reachable

_LEGAL_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_QUOTED = r'"(?:[^"\\]|\\.)*"'


class Keys:
    """One tool's keys. A key has the same alias wherever it stands, so every branch of a union agrees."""

    def __init__(self, graph: Graph) -> None:
        declared = {key for node in reachable(graph) for key in named_keys(node)}
        self.aliases: dict[str, str] = {}
        self.originals: dict[str, str] = {}
        for key in sorted(key for key in declared if not _LEGAL_KEY.fullmatch(key)):
            alias = legal_name(key)
            while alias in declared or alias in self.originals:
                alias = legal_name(f"{alias}.")
            self.aliases[key], self.originals[alias] = alias, key

    def alias(self, key: str) -> str:
        return self.aliases.get(key, key)

    def original(self, key: str) -> str:
        return self.originals.get(key, key)

    def in_value(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self.alias(key): self.in_value(member) for key, member in value.items()}
        return [self.in_value(item) for item in value] if isinstance(value, list) else value

    def in_message(self, message: str) -> str:
        """Text in double quotes is a value, and stays."""
        keys = "|".join(map(re.escape, sorted(filter(None, self.aliases), key=len, reverse=True)))
        if not keys:
            return message
        return re.sub(rf"(?<!\w)(?:{keys})(?!\w)|{_QUOTED}", lambda found: self.alias(found[0]), message)


def named_keys(node: JsonObject) -> Iterator[str]:
    for keyword in ("properties", "required", "dependentSchemas", "dependentRequired"):
        yield from node.get(keyword, ())
    for needed in node.get("dependentRequired", {}).values():
        yield from needed
