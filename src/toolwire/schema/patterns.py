"""Patterns that can backtrack, matched against the clock.

The validator's engine is linear until a pattern has look-around or a back-reference. Then its limit counts
steps that may each read the whole text: 13 s for 100,000 characters.
"""

import re
from collections.abc import Callable
from typing import Any

import jsonschema_rs

from toolwire.core.values import Json
from toolwire.schema import budget
from toolwire.schema.structure import walk

PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\$", re.DOTALL)
"""One escape, one whole character class, or the end anchor."""

_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9k]")
# What ECMA-262 means by these; Python's are wider.
_IN_CLASS = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_OUTSIDE = {"$": r"\Z", r"\d": "[0-9]", r"\D": "[^0-9]", r"\w": "[A-Za-z0-9_]", r"\W": "[^A-Za-z0-9_]"}


def may_backtrack(schema: Json) -> bool:
    return any(_BACKTRACKS.search(str(node["pattern"])) for _, node in walk(schema) if "pattern" in node)


class TimedPattern:
    """Stands in for the validator's `pattern` keyword."""

    def __init__(self, parent: Json, pattern: str, path: Any) -> None:
        self._matches: Callable[[str], object]
        if _BACKTRACKS.search(pattern):
            import regex

            search = regex.compile(PIECE.sub(_as_python, pattern)).search
            self._matches = lambda text: search(text, timeout=budget.remaining())
        else:
            self._matches = jsonschema_rs.Draft202012Validator({"pattern": pattern}).is_valid

    def validate(self, instance: Json) -> None:
        try:
            if isinstance(instance, str) and not self._matches(instance):
                raise ValueError("no match")
        except TimeoutError:
            budget.exhaust()  # the validator takes any exception for a mismatch, which `not` would turn round
            raise


def _as_python(piece: re.Match[str]) -> str:
    if piece[0][0] == "[":
        return re.sub(r"\\.", lambda escape: _IN_CLASS.get(escape[0], escape[0]), piece[0])
    return _OUTSIDE.get(piece[0], piece[0])
