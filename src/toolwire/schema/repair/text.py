"""A model's raw text as JSON. Slips of spelling are read through; missing or surplus content never is."""

import json
import re
from collections.abc import Callable
from typing import NoReturn

from toolwire.core import messages
from toolwire.core.numbers import holds_long_number, read_number
from toolwire.core.values import (
    MAX_VALUES,
    Json,
    JsonObject,
    TooLarge,
    canonical,
    check_depth,
    encode,
    is_too_much_to_parse,
    shorten,
    too_deep,
)
from toolwire.schema import budget

# Not NFKC, which would also turn ² and ② into 2.
_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20, 0xA0: 0x20, 0x202F: 0x20}
_ASCII |= dict.fromkeys(map(ord, "‐‑‒–—―⁃−﹘﹣"), ord("-"))
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"

_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*[A-Za-z0-9_]*|`")
_SPACE = re.compile(r"[ \t\r\n]*")
_FILLERS = {
    "stray_escape": re.compile(r"(?:\\[nrt])+"),
    "comment": re.compile(r"(?://|#)[^\n]*|/\*.*?\*/", re.DOTALL),
    "full_width": re.compile(r"[\u3000\xa0]+"),
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_WORD = re.compile(r"[^\W\d][\w$-]*")
_CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
# A curly string that holds another quotation mark could end in more than one place.
_STRINGS = {
    '"': re.compile(r'"((?:[^"\\]++|\\.)*+)"', re.DOTALL),
    "'": re.compile(r"'((?:[^'\\]++|\\.)*+)'", re.DOTALL),
    "“": re.compile(r'“((?:[^“”"\\]++|\\.)*+)”', re.DOTALL),
    "‘": re.compile(r"‘((?:[^‘’'\\]++|\\.)*+)’", re.DOTALL),
}
_REQUOTED = {'"': '\\"', "\\'": "'"}
_CLOSERS = re.compile(r"(?:[}\]\s]|\\[nrt])*")
_MORE_JSON = re.compile(r"""^[:："']|^[,，]\s*+(?![^\W\d])|[{}｛｝\[\]]|["'”]\s*[:：]""")
# As in `force: false`. A capital, as in `Note:`, marks prose.
_MORE_ARGUMENTS = re.compile(
    r"(?:^|[\n,，;；])[ \t]*+(?:[a-z_][\w-]*+[ \t]*+[:：](?!//)|\w++[ \t]*+=)|^[,，]\s*+\w++\s*+[:：]"
)


class Unreadable(ValueError):
    """Text has no reading as JSON, or more than one."""


def to_ascii(text: str) -> str:
    return text.translate(_ASCII)


def trim(text: str) -> str:
    return text.strip().strip(_INVISIBLE).strip()


def read_strictly(text: str, max_depth: int) -> Json:
    if is_too_much_to_parse(text):
        raise TooLarge(messages.text("schema.too_many_values", limit=MAX_VALUES))
    try:
        value = json.loads(
            text, object_pairs_hook=_object, parse_float=read_number, parse_constant=read_number
        )
    except RecursionError:
        raise too_deep(max_depth) from None
    except ValueError as error:
        raise Unreadable(str(error)) from None
    return _checked(value, max_depth)


def read_leniently(text: str, max_depth: int, *, prose_may_follow: bool) -> tuple[Json, list[str]]:
    """The value, and the rules that it took. Raises `Unreadable` or `TooLarge`."""
    try:
        return read_strictly(text, max_depth), []
    except Unreadable:
        reader = _Reader(trim(text), max_depth)
    try:
        value = reader.document(prose_may_follow)
    except TooLarge:
        raise
    except ValueError as error:
        raise Unreadable(str(error)) from None
    return _checked(value, max_depth), list(reader.rules) or ["surrounding_space"]


def _object(pairs: list[tuple[str, Json]]) -> JsonObject:
    members: JsonObject = {}
    for key, value in pairs:
        if key in members and _comparable(members[key]) != _comparable(value):
            raise Unreadable(messages.text("schema.repeated_key", key=shorten(key, 60)))
        members[key] = value
    return members


def _comparable(value: Json) -> tuple[bytes, bytes | None]:
    """`canonical` alone takes two long numbers for one if they round to the same float."""
    return canonical(value), encode(value) if holds_long_number(value) else None


def _checked(value: Json, max_depth: int) -> Json:
    check_depth((value,), max_depth)
    try:
        encode(value)
    except ValueError:
        raise Unreadable(messages.text("schema.lone_surrogate")) from None
    return value


class _Reader:
    def __init__(self, text: str, max_depth: int) -> None:
        self.rules: dict[str, None] = {}
        self._text = text
        self._at = 0
        self._max_depth = max_depth

    def document(self, prose_may_follow: bool) -> Json:
        fence = self._match(_FENCE, "code_fence")
        value = self._value(0)
        rest = self._text[self._at :]
        if fence:
            rest = rest.replace(fence[1] or "`", "", 1)
        if not rest.strip():
            return value
        if not prose_may_follow or not isinstance(value, dict):
            self._fail(messages.text("schema.expected_end", position=self._at + 1))
        closers = _CLOSERS.match(rest)
        assert closers is not None
        prose = rest[closers.end() :]
        if _MORE_JSON.search(prose) or _MORE_ARGUMENTS.search(prose):
            raise Unreadable(messages.text("schema.more_after_object"))
        if closers[0].strip():
            self.rules["spare_bracket" if {"}", "]"} & set(closers[0]) else "stray_escape"] = None
        if prose:
            self.rules["trailing_prose"] = None
        return value

    def _value(self, depth: int) -> Json:
        budget.remaining()
        if self._take("{"):
            return _object(self._until("}", self._member, depth + 1))
        if self._take("["):
            return self._until("]", self._value, depth + 1)
        if (text := self._string()) is not None:
            return text
        if number := self._match(_NUMBER):
            return json.loads(number[0], parse_float=read_number)
        word = _WORD.match(self._text, self._at)
        if word is None or word[0] not in _CONSTANTS:
            self._fail(messages.text("schema.expected_value", position=self._at + 1))
        self._match(_WORD, "python_literal" if word[0].istitle() else None)
        return _CONSTANTS[word[0]]

    def _until(self, closer: str, read: Callable[[int], Json], depth: int) -> list[Json]:
        if depth > self._max_depth:
            raise too_deep(self._max_depth)
        parts: list[Json] = []
        while not self._take(closer):
            if parts and not self._take(","):
                self._fail(messages.text("schema.expected_comma", closer=closer, position=self._at + 1))
            if parts and self._take(closer):
                self.rules["trailing_comma"] = None
                break
            parts.append(read(depth))
        return parts

    def _member(self, depth: int) -> tuple[str, Json]:
        key = self._string()
        if key is None:
            if not (word := self._match(_WORD, "bare_key")):
                self._fail(messages.text("schema.expected_key", position=self._at + 1))
            key = word[0]
        if not self._take(":"):
            self._fail(messages.text("schema.expected_colon", position=self._at + 1))
        return key, self._value(depth)

    def _string(self) -> str | None:
        quote = self._text[self._at : self._at + 1]
        if quote not in _STRINGS:
            return None
        rule = {'"': None, "'": "python_literal"}.get(quote, "full_width")
        if not (string := self._match(_STRINGS[quote], rule)):
            raise Unreadable(messages.text("schema.cut_off"))
        body = string[1]
        if "\\'" in body.replace("\\\\", ""):
            self.rules["python_literal"] = None
        if re.search(r"[\x00-\x1f]", body):
            self.rules["raw_line_break"] = None
        quoted = re.sub(r'\\.|"', lambda found: _REQUOTED.get(found[0], found[0]), body, flags=re.DOTALL)
        try:
            text: str = json.loads(f'"{quoted}"', strict=False)
        except ValueError:
            raise Unreadable(messages.text("schema.invalid_escape")) from None
        return text

    def _take(self, mark: str) -> bool:
        self._match(_SPACE)
        while any(self._match(filler, rule) for rule, filler in _FILLERS.items()):
            budget.remaining()
            self._match(_SPACE)
        found = self._text[self._at : self._at + 1]
        if to_ascii(found) != mark:
            return False
        if found != mark:
            self.rules["full_width"] = None
        self._at += 1
        return True

    def _match(self, pattern: re.Pattern[str], rule: str | None = None) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
            if rule:
                self.rules[rule] = None
        return match

    def _fail(self, message: str) -> NoReturn:
        raise Unreadable(message if self._at < len(self._text) else messages.text("schema.cut_off"))
