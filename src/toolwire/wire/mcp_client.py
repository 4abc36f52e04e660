"""An MCP server's tools, results and errors, read from plain JSON."""

import json
from collections.abc import Callable
from typing import Any

from toolwire.core import messages
from toolwire.core.context import Context
from toolwire.core.errors import ConfigError, Failure, failure
from toolwire.core.limits import Limits
from toolwire.core.numbers import LongNumber, holds_long_number, read_number
from toolwire.core.result import Reply
from toolwire.core.tool import Effect, Handler, Tool
from toolwire.core.values import Json, JsonObject, TooLarge, canonical, check_depth, encode, shorten, to_text
from toolwire.schema.date_forms import with_date_forms
from toolwire.schema.normalise import normalise
from toolwire.schema.shape import Graph, Shape
from toolwire.schema.structure import map_subschemas
from toolwire.wire.blocks import as_text
from toolwire.wire.message import read_failure

_WRAPPED = "#/properties/result"
_BLANKS: tuple[tuple[str, Json], ...] = (("type", ""), ("properties", []), ("$defs", []))
_MAX_SCHEMA_DEPTH = 200
_MESSAGE_LENGTH = 20_000
_RPC_REASONS = {
    -32700: "invalid_output",  # how a transport reports an answer that it cannot read
    -32600: "malformed_request",
    -32601: "unknown_tool",
    -32602: "invalid_arguments",
    -32603: "tool_crashed",
    -32001: "deadline",
}


def read_page(page: JsonObject) -> tuple[list[Json], str | None]:
    """The entries of a `tools/list` result, and the next cursor. Raises `ValueError`."""
    entries, cursor = page.get("tools"), page.get("nextCursor")
    if not isinstance(entries, list) or not isinstance(cursor, str | None):
        raise ValueError(messages.text("wire.mcp_no_tool_list"))
    return entries, cursor or None


def name_of(entry: Json) -> str | None:
    name = _object(entry).get("name")
    return name if isinstance(name, str) and name.strip() else None


def read_tool(entry: JsonObject, handler: Handler) -> Tool:
    """Raises `ConfigError`."""
    for key in ("inputSchema", "outputSchema"):
        if not isinstance(entry.get(key), dict | None):
            raise ConfigError(f"Its {key} is not an object.")
        try:
            check_depth((entry.get(key),), _MAX_SCHEMA_DEPTH)
        except TooLarge as error:
            raise ConfigError(f"Its {key} is not valid: {error}.") from None
    meta, output = _object(entry.get("_meta")), _without_blanks(entry.get("outputSchema"))
    via = meta.get("toolwire/via")
    input_schema = _without_blanks(entry.get("inputSchema")) or {"type": "object"}
    if not is_from_toolwire(entry):  # its schemas say all that it asks for
        input_schema = with_date_forms(input_schema, "imported input")

    async def forward(arguments: JsonObject, ctx: Context) -> object:
        # The SDK writes every fraction as a float, and most servers read it as one, even for a decimal.
        if holds_long_number(arguments):
            arguments = _long_numbers_as_text(arguments, [Graph(normalise(input_schema)).root])
        return await handler(arguments, ctx)

    return Tool(
        name=entry["name"],
        description=entry.get("description") or entry.get("title") or "",
        input_schema=input_schema,
        output_schema=_array_schema(output) if output and _wraps_array(entry) else output or None,
        authority=meta.get("toolwire/authority", "common"),
        effect=effect_of(entry),
        via=tuple(map(str, via)) if isinstance(via, list) else (),
        fill_defaults=False,
        handler=forward,
    )


def is_from_toolwire(entry: Json) -> bool:
    return "toolwire/authority" in _object(_object(entry).get("_meta"))


def effect_of(entry: JsonObject) -> Effect:
    hints = _object(entry.get("annotations"))
    if hints.get("readOnlyHint") is True:
        return "read"
    return "idempotent" if hints.get("idempotentHint") is True else "write"


def check_callable(entry: JsonObject) -> None:
    """Raises `Failure` for a tool that no plain call can run."""
    if _object(entry.get("execution")).get("taskSupport") == "required":
        message = messages.text("wire.mcp_task_only", tool=entry["name"])
        raise failure("unsupported", message, business=True, executed="no")


def write_meta(idempotency_key: str | None, trace: dict[str, str]) -> Any:
    key = {} if idempotency_key is None else {"toolwire/idempotencyKey": idempotency_key}
    return key | trace or None


def read_result(
    result: JsonObject, entry: JsonObject, nesting: int, may_parse: Callable[[str], bool]
) -> Reply:
    """What the tool listed as `entry` answered. A text stays text unless it `may_parse`. Raises `Failure`."""
    if result.get("resultType", "complete") != "complete":
        message = messages.text("wire.mcp_unfinished", tool=entry["name"], result_type=result["resultType"])
        raise failure("unsupported", message, business=True, executed="unknown")
    blocks, data = result.get("content") or [], result.get("structuredContent")
    if not isinstance(blocks, list) or not all(isinstance(block, dict) for block in blocks):
        raise failure("invalid_output", messages.text("wire.mcp_invalid_content", tool=entry["name"]))
    texts = [block["text"] for block in blocks if _is_text(block)]
    if result.get("isError"):
        raise _tool_failure(result, blocks)

    is_bare_text = len(blocks) == len(texts) == 1 and blocks[0].keys() == {"type", "text"}
    parsed = _parse_if_lossless(texts[0], nesting) if len(texts) == 1 and may_parse(texts[0]) else None
    if data is None:
        joined = {"result": "\n".join(texts)} if texts else {}
        data, is_repeated = parsed if isinstance(parsed, dict | list) else joined, is_bare_text
    else:
        is_repeated = is_bare_text and _says_the_same(data, texts[0], parsed)
    if (_wraps_array(entry) or _wraps_array(result)) and isinstance(data, dict) and data.keys() == {"result"}:
        data = data["result"]
    return Reply(data, () if is_repeated else blocks)


def read_error(code: int, message: str, data: Json) -> Failure:
    """A JSON-RPC error. Servers send any code from within a tool too, so none proves that it did not run."""
    said = f"{message} {to_text(data)}" if data else message
    text = shorten(messages.text("wire.mcp_error", message=said, code=code), _MESSAGE_LENGTH)
    reason = _RPC_REASONS.get(code)
    return failure(reason or "tool_error", text, business=reason is None, executed="unknown")


def stated_failure(holder: Json, message: str) -> Failure | None:
    """What a Toolwire service put in a result's `_meta`, or in an error's `data`."""
    stated = _object(_object(holder).get("toolwire/error"))
    return read_failure(stated["code"], stated, message) if isinstance(stated.get("code"), int) else None


def _tool_failure(result: JsonObject, blocks: list[JsonObject]) -> Failure:
    parts = list(map(as_text, blocks))
    details = (
        None
        if "toolwire/error" in _object(result.get("_meta")) and parts
        else result.get("structuredContent")
    )
    if details and not _repeats(details, parts):
        parts.append(to_text(details))
    message = shorten("\n".join(parts), _MESSAGE_LENGTH) or messages.text("wire.failed_silently")
    return stated_failure(result.get("_meta"), message) or failure("tool_error", message, business=True)


def _repeats(details: Json, texts: list[str]) -> bool:
    return any(
        _says_the_same(details, text, _parse_if_lossless(text, Limits().nesting))
        for text in texts[:10]
        if len(text) <= _MESSAGE_LENGTH
    )


def _object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def _is_text(block: JsonObject) -> bool:
    return block.get("type") == "text" and isinstance(block.get("text"), str)


def _without_blanks(schema: Json) -> Json:
    """Go, Java and C# write an unset keyword as null or "", and PHP writes an empty object as []."""
    if not isinstance(schema, dict):
        return {} if schema == [] else schema
    kept = {
        keyword: value
        for keyword, value in schema.items()
        if (value is not None or keyword in ("const", "default")) and (keyword, value) not in _BLANKS
    }
    return map_subschemas(kept, _without_blanks)


def _wraps_array(tool_or_result: JsonObject) -> bool:
    return _object(tool_or_result.get("_meta")).get("toolwire/isArray") is True


def _array_schema(wrapper: JsonObject) -> JsonObject:
    shared = {key: wrapper[key] for key in ("$schema", "$defs", "definitions") if key in wrapper}
    return _object(_rebased(shared | _object(_object(wrapper.get("properties")).get("result"))))


def _rebased(node: Json) -> Json:
    """With the references into the wrapper's `result` starting from the root again."""
    if isinstance(node, list):
        return [_rebased(child) for child in node]
    if not isinstance(node, dict):
        return node
    rebased = {key: _rebased(child) for key, child in node.items()}
    if isinstance(target := node.get("$ref"), str) and f"{target}/".startswith(f"{_WRAPPED}/"):
        rebased["$ref"] = "#" + target.removeprefix(_WRAPPED)
    return rebased


def _says_the_same(data: Json, text: str, parsed: Json) -> bool:
    readings = [{"result": text}] if parsed is None else [parsed, {"result": parsed}, {"result": text}]
    return canonical(data) in map(canonical, readings)


def _parse_if_lossless(text: str, nesting: int) -> Json:
    """The value of JSON text. `None` for other text, and where a key or a digit would be lost."""
    try:
        value = json.loads(
            text, object_pairs_hook=_distinct_keys, parse_float=read_number, parse_constant=read_number
        )
        check_depth((value,), nesting, source=encode(value))  # encoding refuses a lone surrogate
        return None if holds_long_number(value) else value
    except (ValueError, RecursionError):
        return None


def _distinct_keys(pairs: list[tuple[str, Json]]) -> JsonObject:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("a key is repeated")
    return value


def _long_numbers_as_text(value: Json, shapes: list[Shape]) -> Json:
    variants = [variant for shape in dict.fromkeys(shapes) for variant in shape.variants]
    if isinstance(value, dict):
        return {
            key: _long_numbers_as_text(value[key], [variant.member(key) for variant in variants])
            for key in value
        }
    if isinstance(value, list):
        return [
            _long_numbers_as_text(item, [variant.item(index) for variant in variants])
            for index, item in enumerate(value)
        ]
    if not isinstance(value, LongNumber):
        return value
    takes_text = any(variant.get("type") and variant.accepts(value.text) for variant in variants)
    return value.text if takes_text else float(value)
