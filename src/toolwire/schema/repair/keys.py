"""Keys that are spelled another way, and keys that only wrap the arguments."""

import re
from collections import defaultdict

from toolwire.core.values import Json, JsonObject, canonical
from toolwire.schema.repair.characters import to_ascii
from toolwire.schema.shape import Variant

# Any other word may carry meaning: {"delete": {...}} is not {...}.
_WRAPPERS = frozenset(
    {"", "arg", "args", "argument", "arguments", "input", "inputs", "kwargs", "param", "params", "parameter"}
    | {"parameters", "properties", "payload", "data", "body", "request", "json", "toolinput", "参数"}
    | {"callparams", "toolinputparam", "parametername"}
)


def _letters(key: str) -> str:
    return re.sub(r"[\s_$-]", "", to_ascii(key)).lower()


def respellings(value: JsonObject, variant: Variant) -> dict[str, str]:
    """Undeclared keys, each with the one declared key from which it differs only in case and separators."""
    undeclared = [key for key in value if key not in variant.properties]
    if not undeclared:
        return {}
    spellings = defaultdict(list)
    for name in variant.properties:
        spellings[_letters(name)].append(name)
    meant = {key: names[0] for key in undeclared if len(names := spellings[_letters(key)]) == 1}
    missing = {name for name in variant.required if name not in value}
    if not any(name in missing or variant.forbids(key) for key, name in meant.items()):
        return {}  # the keys are valid as they stand
    given: dict[str, set[bytes]] = defaultdict(set)
    for key, name in meant.items():
        given[name] |= {canonical(value[key]), canonical(value.get(name, value[key]))}
    return {key: name for key, name in meant.items() if len(given[name]) == 1}


def unwrapped(value: Json, declared: set[str], tool_name: str) -> Json:
    """The arguments inside a spare wrapper, or `None`."""
    if isinstance(value, list):
        return value[0] if len(value) == 1 and isinstance(value[0], dict) else None
    if not isinstance(value, dict) or not declared.isdisjoint(value):
        return None
    keys = [key for key in value if (key, value[key]) != ("name", tool_name)]
    if len(keys) != 1 or _letters(keys[0]) in map(_letters, declared):
        return None
    wraps = _letters(keys[0]) in _WRAPPERS or keys[0] == tool_name
    return value[keys[0]] if wraps and isinstance(value[keys[0]], dict | str) else None
