"""Changes to pydantic's core schemas, for what its own conversions do not give: base64, and a bound on their work."""

import base64
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from pydantic_core import (
    CoreConfig,
    PydanticKnownError,
    PydanticSerializationUnexpectedValue,
    SchemaSerializer,
    core_schema,
)

from toolwire.core import messages
from toolwire.schema import budget

CoreSchema: TypeAlias = Any

_NOT_SCHEMAS = ("default", "metadata", "config", "expected", "members", "custom_error_context")
_VALIDATORS = ("function-before", "function-after", "function-wrap", "function-plain")
_BINARY = (bytes, bytearray, memoryview)
_SCALARS = frozenset({str, int, float, bool, type(None)})


def rewritten(
    node: Any,
    change: Callable[[CoreSchema], CoreSchema],
    keep: Callable[[CoreSchema], object] = lambda _: False,
) -> Any:
    """A copy with `change` applied to each schema, innermost first, except within those to `keep`."""
    if type(node) in (list, tuple):
        return type(node)(rewritten(child, change, keep) for child in node)
    if type(node) is not dict:
        return node
    if not isinstance(node.get("type"), str):  # the fields of a model, by name
        return {key: rewritten(value, change, keep) for key, value in node.items()}
    if keep(node):
        return node
    return change(
        {key: value if key in _NOT_SCHEMAS else rewritten(value, change, keep) for key, value in node.items()}
    )


def schemas_in(node: Any) -> Iterator[CoreSchema]:
    found: list[CoreSchema] = []
    rewritten(node, found.append)
    return iter(found)


def reading_base64(schema: CoreSchema) -> CoreSchema:
    """pydantic would take a string's UTF-8 for its bytes. Bytes with a validator of their own are left to it."""

    def is_authors(node: CoreSchema) -> bool:
        has_validator = node["type"] in _VALIDATORS and node.get("schema", {}).get("type") == "bytes"
        return has_validator or "val_json_bytes" in node.get("config", ())

    def change(node: CoreSchema) -> CoreSchema:
        if node["type"] != "bytes":
            return node
        inner = {key: value for key, value in node.items() if key not in ("ref", "metadata")}
        return core_schema.no_info_before_validator_function(
            from_base64, inner, ref=node.get("ref"), metadata=node.get("metadata")
        )

    return rewritten(schema, change, is_authors)


def from_base64(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return base64.b64decode(value.replace("\r", "").replace("\n", ""), validate=True)
    except ValueError:
        raise ValueError(messages.text("function.not_base64")) from None


def writing_base64(schema: CoreSchema) -> CoreSchema:
    """As for a function without hints. pydantic would write bytes as text, or in base64's alphabet for URLs."""

    def change(node: CoreSchema) -> CoreSchema:
        if node["type"] not in ("bytes", "any") or "serialization" in node:
            return node
        write = _bytes_as_base64 if node["type"] == "bytes" else with_base64
        return node | {
            "serialization": core_schema.plain_serializer_function_ser_schema(write, when_used="json")
        }

    # A serializer's own schema has the type "any" too, where it leaves a value to be written by its class.
    return rewritten(
        schema, change, lambda node: "ser_json_bytes" in node.get("config", ()) or _is_duck_typed(node)
    )


def _is_duck_typed(node: CoreSchema) -> bool:
    return bool(node.get("serialization", {}).get("type") == "any")


def _bytes_as_base64(value: object) -> str:
    if not isinstance(value, _BINARY):
        raise PydanticSerializationUnexpectedValue("not bytes")
    return base64.b64encode(value).decode()


def with_base64(value: Any) -> Any:
    if isinstance(value, dict) and not _SCALARS.issuperset(map(type, value.values())):
        return {key: with_base64(member) for key, member in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)) and not _SCALARS.issuperset(map(type, value)):
        return list(map(with_base64, value))
    cls: Any = type(value)
    if hasattr(cls, "__pydantic_serializer__") and (writer := base64_writer(cls)):
        return writer.to_python(value, mode="json", by_alias=True, warnings=False)
    return _bytes_as_base64(value) if isinstance(value, _BINARY) else value


@functools.lru_cache(maxsize=1024)
def base64_writer(model: Any) -> SchemaSerializer | None:
    """For a model that stands where no type is stated. `None` if it declares no bytes."""
    schema = dict(model.__pydantic_core_schema__)
    holds_bytes = any(node["type"] == "bytes" for node in schemas_in(schema))
    return SchemaSerializer(writing_base64(schema), _use_prebuilt=False) if holds_bytes else None


def with_timed_patterns(schema: CoreSchema, config: CoreConfig | None) -> CoreSchema:
    """Python's `re` can backtrack for ever, and cannot be stopped. So its patterns run on an engine that can be."""
    nodes: list[Any] = [*schemas_in(schema), config or {}]
    engines = {node.get("config", node).get("regex_engine") for node in nodes}

    def change(node: CoreSchema) -> CoreSchema:
        pattern = node.get("pattern") if node["type"] == "str" else None
        if pattern is None or (isinstance(pattern, str) and "python-re" not in engines):
            return node
        import regex

        text, flags = (pattern, 0) if isinstance(pattern, str) else (pattern.pattern, pattern.flags)
        compiled = regex.compile(text, sum(getattr(regex, flag.name or "") for flag in re.RegexFlag(flags)))
        inner = {key: value for key, value in node.items() if key not in ("pattern", "ref")}
        match = functools.partial(_if_it_matches, compiled)
        return core_schema.no_info_after_validator_function(match, inner, ref=node.get("ref"))

    return rewritten(schema, change)


def _if_it_matches(pattern: Any, text: str) -> str:
    try:
        if pattern.search(text, timeout=budget.remaining()):
            return text
    except TimeoutError:
        raise budget.Exhausted from None
    raise PydanticKnownError("string_pattern_mismatch", {"pattern": pattern.pattern})


def metered(schema: CoreSchema) -> CoreSchema:
    """One whose validators in Python each look at the budget first. The rest of pydantic is quick."""

    def within_budget(validate: Callable[..., object], *arguments: object) -> object:
        budget.remaining()
        return validate(*arguments)

    def change(node: CoreSchema) -> CoreSchema:
        if node["type"] not in _VALIDATORS or not isinstance(held := node["function"], dict):
            return node
        return node | {"function": held | {"function": functools.partial(within_budget, held["function"])}}

    return rewritten(schema, change)
