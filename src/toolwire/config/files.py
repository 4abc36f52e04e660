"""A file as an editor saved it, read into text and into JSON."""

import json
import re
from pathlib import Path

import rapidjson

from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, JsonObject

JSON_SUFFIXES = (".json", ".jsonc")

_COMMENT_KEY = re.compile(r"//|#|[_$]*(comment|note)s?(?![a-z])", re.IGNORECASE)
_SYNTAX_ERROR = re.compile(r"Parse error at offset (\d+): (.*)")


def read_text(file: Path) -> str:
    """Raises `ConfigError`."""
    try:
        return file.read_text(encoding=json.detect_encoding(file.read_bytes()))
    except OSError as error:
        raise ConfigError(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{file} is not UTF-8 (see byte {error.start}). Save it as UTF-8.") from None


def read_json(file: Path, *, decimals: bool = False) -> Json:
    """JSON with comments and trailing commas. With `decimals`, 3.10 keeps its zero. Raises `ConfigError`.

    A JSON5 reader would not do: it takes a Windows path with single backslashes, and silently drops them.
    """
    text = read_text(file)
    decoder = _Decoder(
        parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS,
        number_mode=rapidjson.NM_DECIMAL if decimals else rapidjson.NM_NONE,
    )
    try:
        return decoder(text)
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
    except RecursionError:
        raise ConfigError(f"{file} is nested too deeply.") from None
    except ValueError as error:
        raise ConfigError(f"{file} is not valid JSON: {_located(str(error), text)}") from None


def is_comment(key: str, value: Json) -> bool:
    """Whether a member stands in for a comment, as `"//": "the test database"` does."""
    return isinstance(value, str) and bool(_COMMENT_KEY.match(key))


class _Decoder(rapidjson.Decoder):
    def start_object(self) -> list[tuple[str, Json]]:
        return []

    def end_object(self, pairs: list[tuple[str, Json]]) -> JsonObject:
        members: JsonObject = {}
        for key, value in pairs:
            if members.setdefault(key, value) != value and not is_comment(key, value):
                raise ConfigError(f"{key!r} is given twice in one object, with different values. Keep one.")
        return members


def _located(message: str, text: str) -> str:
    """The line is not quoted, since it may hold a secret."""
    if not (found := _SYNTAX_ERROR.match(message)):
        return message
    lines = text.encode()[: int(found[1])].decode(errors="ignore").split("\n")
    advice = r" In a Windows path, write each \ as \\ or /." if "escape" in found[2] else ""
    return f"line {len(lines)}, column {len(lines[-1]) + 1}: {found[2]}{advice}"
