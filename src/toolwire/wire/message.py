"""What all dialects share in reading a body."""

import datetime
from typing import Annotated, TypeVar

import msgspec

from toolwire.core.errors import Failure, failure
from toolwire.core.numbers import read_number
from toolwire.core.values import MAX_IDENTIFIER, Json, TooLarge, check_depth, shorten, too_deep

Message = TypeVar("Message")
Identifier = Annotated[str, msgspec.Meta(max_length=MAX_IDENTIFIER)]

# As seconds this is the year 5138, and as milliseconds 1973.
_MILLISECONDS_FROM = 10**11


def decoder_of(message: type[Message]) -> "msgspec.json.Decoder[Message]":
    """For a message that carries arguments, whose numbers keep all their digits."""
    return msgspec.json.Decoder(message, float_hook=read_number)


def read_message(decoder: "msgspec.json.Decoder[Message]", body: bytes, nesting: int) -> Message:
    """Raises a `Failure` that names the cause."""
    try:
        return decoder.decode(body.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError as error:
        raise malformed(f"The body is not UTF-8 (see byte {error.start}). Send it as UTF-8.") from None
    except RecursionError:
        raise malformed(f"The body's {too_deep(nesting)}.", "too_large") from None
    except msgspec.ValidationError as error:
        raise malformed(f"The message is not valid: {shorten(str(error), 300)}.") from None
    except msgspec.DecodeError as error:
        raise malformed(f"The body is not valid JSON: {error}." if body else "The body is empty.") from None


def check_nesting(values: list[Json], body: bytes, nesting: int) -> None:
    try:
        check_depth(values, nesting, source=body)
    except TooLarge as error:
        raise malformed(f"The body's {error}.", "too_large") from None


def malformed(message: str, reason: str = "malformed_request") -> Failure:
    return failure(reason, message)


def read_timestamp(value: str | float | None) -> float | None:
    """Seconds, from seconds, milliseconds or ISO 8601. A time is only recorded, so no form is refused."""
    if value is None:
        return None
    try:
        if isinstance(value, str) and not value.isdecimal():
            return datetime.datetime.fromisoformat(value).timestamp()
        number = float(value)
    except (ValueError, OverflowError):
        return None
    seconds = number / 1000 if number >= _MILLISECONDS_FROM else number
    return seconds if 0 <= seconds < _MILLISECONDS_FROM else None
