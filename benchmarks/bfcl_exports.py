"""Every BFCL tool exports legally to each format, and its name and ground-truth calls map back.

The providers' rules are checked here, with the `jsonschema` package and none of Toolwire's code.
BFCL's keys are all legal, so each tool is tried a second time with Chinese ones.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator

from benchmarks import bfcl
from benchmarks.harness import BenchmarkError, Options
from benchmarks.report import print_table
from toolwire.core.tool import ToolInfo
from toolwire.wire.providers import Exports

Object = dict[str, Any]

MODES = [
    *((format, False) for format in ("openai", "openai-responses", "anthropic", "gemini")),
    *((format, True) for format in ("openai", "openai-responses")),
]
COLUMNS = ("Legal", "Strict", "Names back", "Calls back", "Calls off their schema")
MARK = "参数"

TYPES = {"dict": "object", "float": "number", "tuple": "array"}
FORMATS = {"date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid"}
STRICT_KEYWORDS = {"type", "description", "enum", "anyOf", "$ref", "$defs", "pattern", "format", "multipleOf"}
STRICT_KEYWORDS |= {"properties", "required", "additionalProperties", "items", "minItems", "maxItems"}
STRICT_KEYWORDS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}


def functions(format: str, tools: list[Object]) -> list[tuple[str, Object, bool]]:
    """The name, schema and strictness of each, read as that provider would."""
    if format == "gemini":
        declarations = [entry for tool in tools for entry in tool["functionDeclarations"]]
        return [(entry["name"], entry["parametersJsonSchema"], False) for entry in declarations]
    if format == "anthropic":
        return [(entry["name"], entry["input_schema"], False) for entry in tools]
    inner = [tool["function"] if format == "openai" else tool for tool in tools if tool["type"] == "function"]
    return [(entry["name"], entry["parameters"], entry.get("strict", format != "openai")) for entry in inner]


def broken_rules(name: str, schema: Object, strict: bool) -> list[str]:
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    broken = [error.message for error in meta.iter_errors(schema)]
    rules = {
        "a legal name": re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name),
        "an object at the root": schema.get("type") == "object",
        "a plain root": schema.keys().isdisjoint({"anyOf", "oneOf", "allOf", "$ref", "enum", "not"}),
    }
    broken += [rule for rule, holds in rules.items() if not holds]
    references = {f"#/$defs/{key}" for key in schema.get("$defs", ())}
    for node in _subschemas(schema):
        if not isinstance(node, dict):
            broken.append("no boolean schema")
            continue
        types, keys = node.get("type", ()), list(node.get("properties", ()))
        rules = {
            "an object has properties": "object" not in types or "properties" in node,
            "an array has items": "array" not in types or "items" in node,
            "legal keys": all(
                re.fullmatch(r"[\w.-]{1,64}", key, re.A) for key in keys + node.get("required", [])
            ),
            "a known format": node.get("format", "date") in FORMATS,
            "no extensions": not any(key.startswith("x-") for key in node),
            "references resolve": "$ref" not in node or node["$ref"] in references,
        }
        if strict:
            rules |= {
                "supported keywords": node.keys() <= STRICT_KEYWORDS,
                "typed": not node.keys().isdisjoint({"type", "anyOf", "$ref"}),
                "a reference stands alone": "$ref" not in node or len(node) == 1,
                "all required": "object" not in types or node.get("required") == keys,
                "closed": "object" not in types or node.get("additionalProperties") is False,
            }
        broken += [rule for rule, holds in rules.items() if not holds]
    return broken


def _subschemas(node: Any) -> Iterator[Any]:
    yield node
    if isinstance(node, dict):
        named = ("properties", "$defs", "dependentSchemas", "patternProperties")
        inner = [child for key in named for child in node.get(key, {}).values()]
        inner += [child for key in ("anyOf", "oneOf", "allOf", "prefixItems") for child in node.get(key, ())]
        inner += [node[key] for key in ("items", "not", "if", "then", "else", "contains") if key in node]
        inner += [node[key] for key in ["additionalProperties"] if isinstance(node.get(key), dict)]
        for child in inner:
            yield from _subschemas(child)


def run(options: Options) -> None:
    dataset = bfcl.load()
    rows, faults = [], []
    for mark in ("", MARK):
        for format, strict in MODES:
            counts: Counter[str] = Counter()
            label = f"{format}{', strict' * strict}{', Chinese keys' * bool(mark)}"
            found = [*_export_all(dataset, format, strict, mark, counts)]
            found += _call_all(dataset, format, strict, mark, counts)
            faults += [f"{label}: {fault}" for fault in found]
            rows.append([label, *(str(counts[column]) for column in COLUMNS)])
    calls = sum(len(question.calls) for question in dataset.questions)
    print_table(f"BFCL exports: {len(dataset.tools)} tools, {calls} calls", ["Format", *COLUMNS], rows)
    if faults:
        raise BenchmarkError("\n".join([f"{len(faults)} faults. The first:", *faults[:10]]))


def _export_all(
    dataset: bfcl.Dataset, format: Any, strict: bool, mark: str, counts: Counter[str]
) -> Iterator[str]:
    exports = Exports([_tool(definition, mark) for definition in dataset.tools])
    exported = functions(format, exports.definitions(format, strict=strict))
    for tool, (name, schema, is_strict) in zip(exports.tools, exported, strict=True):
        broken, is_found = broken_rules(name, schema, is_strict), exports.find(name) is tool
        counts.update({"Legal": int(not broken), "Strict": int(is_strict), "Names back": int(is_found)})
        if broken or not is_found:
            yield f"{tool.name}: {broken or 'its name does not map back'}"


def _call_all(
    dataset: bfcl.Dataset, format: Any, strict: bool, mark: str, counts: Counter[str]
) -> Iterator[str]:
    for question in dataset.questions:
        tool = _tool(question.tool, mark)
        exports = Exports([tool])
        [(_, shown, is_strict)] = functions(format, exports.definitions(format, strict=strict))
        original = _standard(tool.input_schema)
        for call in question.calls:
            meant = _marked_value(call, question.tool.parameters, mark)
            if not Draft202012Validator(original).is_valid(meant):
                counts["Calls off their schema"] += 1
                continue
            sent = _as_a_model_sends(meant, shown, is_strict)
            back = exports.restore(tool, json.dumps(sent) if format.startswith("openai") else sent)
            back = json.loads(back) if isinstance(back, str) else back
            if Draft202012Validator(shown).is_valid(sent) and back == meant:
                counts["Calls back"] += 1
            else:
                yield f"{question.id}: meant {meant}, sent {sent}, got {back}"


def _as_a_model_sends(value: Any, schema: Object, strict: bool) -> Any:
    """From the exported schema alone: an alias is known by the key at the start of its description."""
    schema = schema.get("anyOf", [schema])[0]
    if isinstance(value, list):
        return [_as_a_model_sends(item, schema.get("items", {}), strict) for item in value]
    if not isinstance(value, dict):
        return value
    properties = schema.get("properties", {})
    aliases = {re.split("[: ]", member.get("description", ""))[0]: key for key, member in properties.items()}
    sent = dict.fromkeys(properties if strict else ())
    for key, member in value.items():
        key = aliases.get(key, key) if key.startswith(MARK) else key
        sent[key] = _as_a_model_sends(member, properties.get(key, {}), strict)
    return sent


def _tool(definition: bfcl.Definition, mark: str) -> ToolInfo:
    schema = _marked(definition.parameters, mark)
    return ToolInfo(name=definition.name, description=definition.description, input_schema=schema)


def _marked(schema: Object, mark: str) -> Object:
    schema = dict(schema)
    if "properties" in schema:
        properties = schema["properties"]
        schema["properties"] = {mark + key: _marked(member, mark) for key, member in properties.items()}
        schema["required"] = [mark * (key in properties) + key for key in schema.get("required", ())]
    return schema | ({"items": _marked(schema["items"], mark)} if "items" in schema else {})


def _marked_value(value: Any, schema: Object, mark: str) -> Any:
    if isinstance(value, list):
        return [_marked_value(item, schema.get("items", {}), mark) for item in value]
    if not isinstance(value, dict):
        return value
    properties = schema.get("properties", {})
    return {
        mark * (key in properties) + key: _marked_value(member, properties.get(key, {}), mark)
        for key, member in value.items()
    }


def _standard(schema: Object) -> Object:
    schema = json.loads(json.dumps(schema))
    for node in _subschemas(schema):
        if (name := node.pop("type", "any")) != "any":
            node["type"] = TYPES.get(name, name)
    return schema
