"""Figures, times and JSON as plain text for the templates."""

import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from toolwire.core.result import Code
from toolwire.core.values import Json, encode, shorten, to_text

_NOTHING = "–"
_LONGEST_JSON = 60_000
_TOKEN = re.compile(
    r'(?P<key>"(?:[^"\\]|\\.)*"(?=:))|(?P<string>"(?:[^"\\]|\\.)*"?)|(?P<literal>[\w.+-]+)|(?P<plain>[^"\w]+)'
)
_OUTCOMES: dict[int, str] = {
    Code.SUCCESS: "ok",
    Code.PARAM_ERROR: "caller",
    Code.PERMISSION_DENY: "caller",
    Code.BUSINESS_ERROR: "business",
}


class Line(NamedTuple):
    tokens: list[tuple[str | None, str]]
    differs: bool


def count(number: float) -> str:
    return f"{number:,.0f}"


def compact(number: float) -> str:
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.3g}{unit}"
    return f"{number:.3g}"


def duration(ms: float | None) -> str:
    if ms is None:
        return _NOTHING
    for least, size, unit in ((7_200_000, 3_600_000, "h"), (120_000, 60_000, "min"), (999.5, 1000, "s")):
        if ms >= least:
            return f"{ms / size:.3g} {unit}"
    return f"{round(ms, 2):.3g} ms"


def share(part: int, whole: int) -> str:
    if not whole:
        return _NOTHING
    percent = 100 * part / whole
    return "0%" if not part else "<0.1%" if percent < 0.1 else f"{percent:.1f}%"


def clock(at: float, pattern: str) -> str:
    """In UTC. The page's script says it again in the browser's zone."""
    return time.strftime(pattern, time.gmtime(at))


def outcome(code: int) -> str:
    """Whose fault it was, as the statistics divide it."""
    return _OUTCOMES.get(code, "tool")


def indented(value: Json) -> str:
    return msgspec.json.format(encode(value), indent=2).decode()


def json_lines(value: Json, other: Json = None) -> list[Line]:
    """Indented JSON in tokens to colour, with a mark on each line that `other` lacks."""
    shared = None if other is None else {line.rstrip(",") for line in indented(other).split("\n")}
    return [
        Line(
            [(token.lastgroup, token[0]) for token in _TOKEN.finditer(line)],
            shared is not None and line.rstrip(",") not in shared,
        )
        for line in shorten(indented(value), _LONGEST_JSON).split("\n")
    ]


FILTERS: dict[str, Callable[..., Any]] = {
    "number": count,
    "duration": duration,
    "share": share,
    "clock": clock,
    "outcome": outcome,
    "json": to_text,
    "json_lines": json_lines,
}
