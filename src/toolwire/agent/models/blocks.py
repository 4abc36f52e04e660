"""The calls in one `<tool_call>` block: JSON, Qwen3-Coder's tags or GLM's."""

import re
from collections.abc import Iterator, Mapping

from toolwire.core.limits import Limits
from toolwire.core.values import Json, JsonObject, follow_pointer, to_text
from toolwire.schema.repair.text import read_leniently
from toolwire.wire.tool_calls import ToolCall

UNREADABLE = "unreadable tool call"
"""The name of the call that stands for a block with no reading. No provider allows a tool that name."""

_ARGUMENT_KEYS = {"arguments", "parameters", "args", "input"}
_FUNCTION = re.compile(r"\s*<function=([^<>\n]+)>")
_PARAMETER = re.compile(r"\s*<parameter=([^<>\n]+)>(?:\r?\n)?(.*?)(?:\r?\n)?</parameter>", re.DOTALL)
_FUNCTION_END = re.compile(r"\s*</function>\s*")
_GLM_NAME = re.compile(r"([\w.-]+)\s*(?=<arg_key>|\Z)")
_GLM_PAIR = re.compile(r"\s*<arg_key>([^<>]+)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL)
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|(?<!\w)'(?:[^'\\]|\\.)*+')"""
_OUTSIDE_STRINGS = re.compile(rf"""(?:[^"']++|(?<=\w)'|{_STRING})*+""", re.DOTALL)


def read_block(body: str, schemas: Mapping[str, JsonObject], *, closed: bool) -> list[ToolCall]:
    """All of a block's calls, or else one that cannot run. `schemas` are the tools' inputs, by name."""
    body = body.strip()
    try:
        if _FUNCTION.match(body):
            return list(_qwen_calls(body, schemas))
        if name := _GLM_NAME.match(body):
            arguments, end = _arguments(_GLM_PAIR, body, name.end(), schemas.get(name[1], {}))
            # This form has no end of its own, so without the closing tag more arguments may be missing.
            if end < len(body) or not closed:
                raise ValueError("a tag is not closed")
            return [ToolCall("", name[1], arguments)]
        value, _ = read_leniently(body, Limits().nesting, prose_may_follow=True)
        return [_json_call(item) for item in (value if isinstance(value, list) else [value])]
    except ValueError as error:
        return [ToolCall("", UNREADABLE, {"text": body, "problem": str(error)})]


def ends_within_value(body: str) -> bool:
    """Whether a tag that follows is part of an argument."""
    if _FUNCTION.match(body):
        return body.rfind("<parameter=") > body.rfind("</parameter>")
    if _GLM_NAME.match(body.lstrip()):
        return body.rfind("<arg_value>") > body.rfind("</arg_value>")
    return not _OUTSIDE_STRINGS.fullmatch(body)


def _json_call(item: Json) -> ToolCall:
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"]
    if not isinstance(item, dict) or not isinstance(item.get("name"), str):
        raise ValueError('a call is an object with "name" and "arguments"')
    # Any other key may be a misplaced argument, without which the call would mean something else.
    others = item.keys() - {"name"}
    if others & _ARGUMENT_KEYS:
        others -= {"id", "type"}
    if len(others) > 1 or not others <= _ARGUMENT_KEYS:
        raise ValueError('all arguments belong in one object, under "arguments"')
    arguments = item[others.pop()] if others else None
    if arguments is None:
        arguments = {}
    return ToolCall("", item["name"], arguments if isinstance(arguments, str | dict) else to_text(arguments))


def _qwen_calls(body: str, schemas: Mapping[str, JsonObject]) -> Iterator[ToolCall]:
    at = 0
    while at < len(body):
        if not (function := _FUNCTION.match(body, at)):
            raise ValueError("text follows </function>")
        name = function[1].strip()
        arguments, at = _arguments(_PARAMETER, body, function.end(), schemas.get(name, {}))
        if not (end := _FUNCTION_END.match(body, at)):
            raise ValueError("a tag is not closed")
        at = end.end()
        yield ToolCall("", name, arguments)


def _arguments(pair: re.Pattern[str], body: str, at: int, schema: JsonObject) -> tuple[JsonObject, int]:
    arguments: JsonObject = {}
    while found := pair.match(body, at):
        key, text, at = found[1].strip(), found[2], found.end()
        if key in arguments:
            raise ValueError(f"the argument {key!r} is given twice")
        if re.search(r"<parameter=|<arg_key>", text):
            raise ValueError(f"the argument {key!r} is not closed")
        arguments[key] = _typed(text, set(_types(schema.get("properties", {}).get(key), schema)))
    return arguments, at


def _typed(text: str, types: set[str]) -> Json:
    """These forms write a string bare and all else as JSON, so only the schema tells `7` from `"7"`."""
    if "string" in types:
        return None if "null" in types and text in ("null", "None") else text
    try:
        return read_leniently(text, Limits().nesting, prose_may_follow=False)[0]
    except ValueError:
        return text


def _types(schema: Json, root: JsonObject, followed: tuple[str, ...] = ()) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    declared = schema.get("type", [])
    yield from [declared] if isinstance(declared, str) else declared
    if any(isinstance(value, str) for value in (schema.get("const"), *schema.get("enum", ()))):
        yield "string"
    for keyword in ("anyOf", "oneOf", "allOf"):
        for branch in schema.get(keyword, ()):
            yield from _types(branch, root, followed)
    if (reference := schema.get("$ref")) and reference not in followed:
        try:
            target = follow_pointer(root, reference)
        except LookupError:
            return
        yield from _types(target, root, (*followed, reference))
