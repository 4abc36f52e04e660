"""The bound on the work that one value may cause."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jsonschema_rs

from toolwire.core.values import Json
from toolwire.schema.normalise import REGEX_TOKEN
from toolwire.schema.structure import walk

SECONDS = 1.0

_current = threading.local()
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9k]")
# What ECMA-262 means by these; Python's are wider.
_IN_CLASS = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_OUTSIDE = {"$": r"\Z", r"\d": "[0-9]", r"\D": "[^0-9]", r"\w": "[A-Za-z0-9_]", r"\W": "[^A-Za-z0-9_]"}


class Exhausted(Exception):
    """Checking one value took more than its share."""


@contextmanager
def bounded() -> Iterator[None]:
    """Counts this thread's CPU time, so a busy machine refuses nothing that an idle one accepts."""
    _current.until = time.thread_time() + SECONDS
    try:
        yield
    except RecursionError:
        raise Exhausted from None
    finally:
        del _current.until


def remaining() -> float:
    """Raises `Exhausted` when nothing is left."""
    left: float = _current.until - time.thread_time() if hasattr(_current, "until") else SECONDS
    if left <= 0:
        raise Exhausted
    return left


def may_backtrack(schema: Json) -> bool:
    return any(_BACKTRACKS.search(str(node["pattern"])) for _, node in walk(schema) if "pattern" in node)


class TimedPattern:
    """Stands in for the validator's `pattern` keyword."""

    def __init__(self, parent: Json, pattern: str, path: Any) -> None:
        self._matches: Callable[[str], object]
        if _BACKTRACKS.search(pattern):
            import regex

            search = regex.compile(REGEX_TOKEN.sub(_as_python, pattern)).search
            self._matches = lambda text: search(text, timeout=remaining())
        else:
            self._matches = jsonschema_rs.Draft202012Validator({"pattern": pattern}).is_valid

    def validate(self, instance: Json) -> None:
        try:
            if isinstance(instance, str) and not self._matches(instance):
                raise ValueError("no match")
        except TimeoutError:
            # The validator takes any exception for a mismatch, which `not` would turn into a match. Using up the
            # budget makes the check fail all the same.
            if hasattr(_current, "until"):
                _current.until = 0.0
            raise


def _as_python(piece: re.Match[str]) -> str:
    if piece[0][0] == "[":
        return re.sub(r"\\.", lambda escape: _IN_CLASS.get(escape[0], escape[0]), piece[0])
    return _OUTSIDE.get(piece[0], piece[0])
