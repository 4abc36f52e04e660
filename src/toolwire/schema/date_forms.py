"""The form in which a tool wants a date, where `format: date-time` alone would misstate it.

An API that says `date-time` beside the example `2026-01-01 12:00:00` reads the example's form and no other.
"""

import re
from typing import Literal

from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, JsonObject, encode
from toolwire.schema.date_patterns import date_pattern, pattern_of
from toolwire.schema.formats import (
    DATE_FORMATS,
    FORMATS,
    RFC_3339,
    examples_of,
    is_rfc_3339,
    with_usual_format,
)
from toolwire.schema.shape import compile_schema
from toolwire.schema.structure import map_subschemas

Side = Literal["input", "imported input", "output"]

_MAY_CHANGE = re.compile(rb'"(?:examples?|pattern)":')
_BRANCHES = ("allOf", "anyOf", "oneOf")
# Tried against a `pattern`, which may tell the form where there is no example.
_USUAL_FORMS = (
    *("2025-11-20T14:30:15+08:00", "2025-11-20T14:30:15Z", "2025-11-20T14:30:15.000Z", "2025-11-20T14:30:15"),
    *("2025-11-20 14:30:15", "2025/11/20 14:30:15", "2025-11-20 14:30", "20251120143015"),
    *("2025-11-20", "2025/11/20", "20251120", "14:30:15", "14:30"),
)


def with_date_forms(schema: JsonObject, side: Side) -> JsonObject:
    """`schema`, with the pattern of each example that its format would refuse.

    An imported `date-time` with no such example is RFC 3339. An output may take either form.
    """
    if side != "imported input" and not _MAY_CHANGE.search(encode(schema)):
        return schema
    settled: JsonObject = _settled(schema, [], side)
    return settled


def _settled(node: Json, inherited: list[Json], side: Side) -> Json:
    """`inherited` are the examples that an enclosing schema gives for this place."""
    if not isinstance(node, dict):
        return node
    examples = examples_of(node) or inherited
    below = _examples_below(node, examples) if examples else {}
    node = map_subschemas(node, lambda child: _settled(child, below.get(id(child), []), side))
    if "format" not in node or "string" not in str(node.get("type", "string")) or "enum" in node:
        return node
    node = with_usual_format(node)
    if not isinstance(node["format"], str) or node["format"] not in DATE_FORMATS:
        return node
    return _in_form(node, [example for example in examples if isinstance(example, str)], side)


def _examples_below(node: JsonObject, examples: list[Json]) -> dict[int, list[Json]]:
    """By the id of each subschema."""
    branches = [branch for key in _BRANCHES if isinstance(node.get(key), list) for branch in node[key]]
    formats = sum(isinstance(branch, dict) and "format" in branch for branch in branches)
    # Of several formats, each example need fit only one.
    below = {id(branch): examples for branch in branches if formats <= 1}
    if "items" in node:
        lists = (example if isinstance(example, list) else [example] for example in examples)
        below[id(node["items"])] = [item for items in lists for item in items]
    if isinstance(node.get("properties"), dict):
        objects = [example for example in examples if isinstance(example, dict)]
        for name, member in node["properties"].items():
            below[id(member)] = [example[name] for example in objects if name in example]
    return below


def _in_form(node: JsonObject, examples: list[str], side: Side) -> JsonObject:
    declared = node["format"]
    fits, own = FORMATS[declared], {"format": declared}
    if side == "imported input" and declared == "date-time" and "pattern" not in node:
        fits, own = is_rfc_3339, own | {"pattern": RFC_3339}
    # These two admit several forms, of which a backend reads one.
    is_loose = declared == "时间" or (declared == "time" and side == "imported input")
    if not examples:
        examples, is_loose = _matching(node.get("pattern")), False
    form = next(filter(None, map(pattern_of, examples)), None)
    if form is None or (any(map(fits, examples)) and (side == "output" or not is_loose)):
        return node | own
    pattern = date_pattern(form)
    is_other_kind = pattern and pattern.kind != declared and declared != "时间" and "pattern" not in node
    if (side == "output" or is_other_kind) and "anyOf" not in node:
        # A date given as the example of a date-time may be all that is read, or only a careless example.
        rest = {keyword: value for keyword, value in node.items() if keyword != "format"}
        return rest | {"anyOf": [{"format": form}, own]}
    return node | {"format": form}


def _matching(pattern: Json) -> list[str]:
    if not isinstance(pattern, str) or pattern == RFC_3339:
        return []
    try:
        return list(filter(compile_schema({"pattern": pattern}), _USUAL_FORMS))
    except ConfigError:  # it is reported when the whole schema is compiled
        return []
