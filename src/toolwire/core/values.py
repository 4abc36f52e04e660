"""Plain JSON values: the only kind that validation, repair and the wire ever see."""

import hashlib
import json
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]
FieldPath: TypeAlias = tuple[str | int, ...]

MAX_EXACT_FLOAT = 2**53
"""From here on, one float stands for several integers."""
MAX_IDENTIFIER = 512


class NotJson(ValueError):
    """A Python value has no faithful JSON form."""


class TooLarge(ValueError):
    """A value is past a limit on size or nesting."""


def _convert_unknown(value: object) -> Json:
    # Whoever holds a pydantic object has imported pydantic; nobody else should pay for it.
    if "pydantic" in sys.modules and hasattr(value, "__pydantic_serializer__"):
        return value.__pydantic_serializer__.to_python(value, mode="json", by_alias=True)
    if hasattr(value, "__fspath__"):
        return value.__fspath__()
    raise TypeError(f"a value of type {type(value).__name__} cannot be sent as JSON")


encode = msgspec.json.Encoder(enc_hook=_convert_unknown).encode
decode = msgspec.json.Decoder().decode


def to_text(value: Json) -> str:
    return encode(value).decode()


def canonical(value: Json) -> bytes:
    """The same bytes for equal values, whatever their key order. `1`, `1.0` and `true` differ."""
    return msgspec.json.encode(value, order="sorted")


def digest(value: Json) -> str:
    """Stored in claims, so it must stay the same in every release."""
    return hashlib.sha256(canonical(value)).hexdigest()[:32]


def too_deep(limit: int) -> TooLarge:
    return TooLarge(f"nesting is deeper than the limit of {limit} levels")


def check_depth(values: Sequence[Json], limit: int, *, source: bytes | None = None) -> None:
    """Refuse values nested past `limit`. `source` is their JSON: few brackets in it spare the walk."""
    if source is not None and source.count(b"{") + source.count(b"[") <= limit:
        return
    level = [value for value in values if type(value) in (dict, list)]
    for _ in range(limit):
        level = [
            child
            for value in level
            for child in (value.values() if type(value) is dict else value)
            if type(child) in (dict, list)
        ]
        if not level:
            return
    raise too_deep(limit)


def to_plain(value: object, *, max_bytes: int, max_depth: int) -> Json:
    """A private, plain-JSON copy of a Python value. Raises `NotJson` or `TooLarge`."""
    try:
        encoded = encode(value)
        if len(encoded) > max_bytes:
            raise TooLarge(f"{len(encoded)} bytes are more than the limit of {max_bytes}")
        if b"null" in encoded:  # msgspec writes NaN and infinity as null, which would lose them silently
            json.dumps(msgspec.to_builtins(value, str_keys=True, enc_hook=_convert_unknown), allow_nan=False)
        plain = decode(encoded)
    except RecursionError:
        raise too_deep(max_depth) from None
    except TooLarge:
        raise
    except (TypeError, ValueError, OverflowError, msgspec.MsgspecError) as error:
        raise NotJson(str(error)) from error
    check_depth((plain,), max_depth, source=encoded)
    return plain


def show_path(path: FieldPath) -> str:
    """`("kit", "parts", 1, "qty")` as `kit.parts[1].qty`."""
    steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in path]
    return "".join(steps).removeprefix(".")


def storable(text: str) -> str:
    """PostgreSQL can hold no NUL and index no long text, and one caller's must not fail a whole batch of records."""
    return text.replace("\0", "\\0")[:MAX_IDENTIFIER]


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def number_of(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def follow_pointer(document: Json, pointer: str) -> Json:
    """The value at a JSON Pointer. Raises `LookupError` if there is none."""
    for step in pointer.split("/")[1:]:
        if isinstance(document, dict):
            document = document[step.replace("~1", "/").replace("~0", "~")]
        elif isinstance(document, list) and step.isascii() and step.isdigit() and len(step) < 10:
            document = document[int(step)]
        else:
            raise LookupError(pointer)
    return document
