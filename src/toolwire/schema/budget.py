"""The bound on the work that one value may cause.

The validator is compiled code that nothing can interrupt. So a value that could keep it long is given to a second
validator, which calls back for each item and runs the slow keywords in Python, where the budget can stop them.
"""

import functools
import math
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import jsonschema_rs

from toolwire.core.values import Json, canonical, encode
from toolwire.schema.patterns import in_python_syntax, may_backtrack, steps_per_character
from toolwire.schema.structure import map_subschemas, walk

Test: TypeAlias = Callable[[Json], bool]

SECONDS = 1.0
PATTERN_OPTIONS = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)

_QUICK_BYTES = 32 * 1024
_LONGEST_SEARCHED_KEY = 1000
# A step of the validator's own engine for patterns takes about 10 ns.
_QUICK_STEPS = 50_000_000
_OF_EACH_MEMBER = ("items", "contains", "unevaluatedItems", "additionalProperties", "propertyNames")
_OF_LONG_VALUES = frozenset({"pattern", "patternProperties", "uniqueItems"})
_CALLBACK = "x-toolwire-budget"


class _Budget(threading.local):
    until: float | None = None
    """When this thread's budget ends, by its CPU clock. `None` outside `bounded`."""


_current = _Budget()


class Exhausted(Exception):
    """Checking one value took more than its share."""


class bounded:
    """A `with` block that has one budget. A block inside another shares the outer one's.

    It counts this thread's CPU time, so a busy machine refuses nothing that an idle one accepts. The count begins at
    the first look at `remaining`, since most blocks never look, and reading that clock is a system call.
    """

    def __enter__(self) -> None:
        self._is_outermost = _current.until is None
        if self._is_outermost:
            _current.until = math.inf

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._is_outermost:
            _current.until = None
            if kind is RecursionError:
                raise Exhausted from None


def remaining() -> float:
    """Raises `Exhausted` when nothing is left."""
    if _current.until is None:
        return SECONDS
    now = time.thread_time()
    _current.until = min(_current.until, now + SECONDS)
    if _current.until <= now:
        raise Exhausted
    return _current.until - now


def is_used_up() -> bool:
    """Whether a test within this block may have said no only for lack of time."""
    return _current.until is not None and _current.until < math.inf and _current.until <= time.thread_time()


def _exhaust() -> NoReturn:
    """The validator takes any exception for a mismatch, which `not` would turn into a match."""
    _current.until = 0.0
    raise Exhausted


class Meter:
    """Keeps the tests of one schema within the budget."""

    def __init__(self, schema: Json) -> None:
        nodes = [node for _, node in walk(schema)]
        self._schema = schema
        self._is_needed = any(_has_members_to_check(node) or _OF_LONG_VALUES & node.keys() for node in nodes)
        key_patterns = {pattern for node in nodes for pattern in node.get("patternProperties", ())}
        self._key_patterns = list(key_patterns)
        lengths = (
            _LONGEST_SEARCHED_KEY if may_backtrack(pattern) else _QUICK_STEPS // steps_per_character(pattern)
            for pattern in key_patterns
        )
        self._longest_key = min(lengths, default=0)
        patterns = [*key_patterns, *(str(node["pattern"]) for node in nodes if "pattern" in node)]
        self._is_always_slow = any(map(may_backtrack, patterns)) or any(
            "uniqueItems" in node for node in nodes
        )

    @functools.cached_property
    def schema(self) -> Json:
        """For the second validator, which also takes `KEYWORDS`. Every position keeps its pointer."""
        return _with_callbacks(self._schema)

    def guarding(self, quick: Test, compile_slow: Callable[[], Test]) -> Test:
        """A test that gives the verdict of `quick`, or raises `Exhausted`."""
        if not self._is_needed:
            return quick
        slow, is_always_slow = functools.cache(compile_slow), self._is_always_slow
        if is_always_slow:
            slow()  # a pattern that cannot be compiled is reported now

        def test(value: Json) -> bool:
            if not is_always_slow and len(encode(value)) < _QUICK_BYTES:
                return quick(value)
            with bounded():
                remaining()
                if self._key_patterns:
                    self._try_keys(value)
                verdict = slow()(value)
                remaining()
                return verdict

        return test

    @functools.cached_property
    def _key_tests(self) -> list[Test]:
        return [_compile_pattern(pattern) for pattern in self._key_patterns]

    def _try_keys(self, value: Json) -> None:
        """`patternProperties` cannot be replaced, so its patterns first show on each key that they need little time."""
        waiting, must_be_left = [value], remaining() / 2
        while waiting:
            value = waiting.pop()
            members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
            waiting += [member for member in members if isinstance(member, dict | list)]
            for key in value if isinstance(value, dict) else ():
                if len(key) > self._longest_key or remaining() < must_be_left:
                    _exhaust()
                for matches in self._key_tests:
                    matches(key)


def _has_members_to_check(node: Json) -> bool:
    return any(isinstance(node.get(keyword), dict) and node[keyword] for keyword in _OF_EACH_MEMBER)


def _with_callbacks(schema: Json) -> Json:
    if not isinstance(schema, dict):
        return schema
    copy = map_subschemas(schema, _with_callbacks)
    members = [copy.get(keyword) for keyword in _OF_EACH_MEMBER]
    for member in (*members, *copy.get("patternProperties", {}).values()):
        if isinstance(member, dict) and member.keys() - {"type", "description"}:
            member[_CALLBACK] = True
    return copy


def _compile_pattern(pattern: str) -> Test:
    return jsonschema_rs.Draft202012Validator({"pattern": pattern}, pattern_options=PATTERN_OPTIONS).is_valid


class _Callback:
    def __init__(self, *place: Any) -> None:
        self._calls = 0

    def validate(self, instance: Json) -> None:
        self._calls += 1
        if not self._calls % 16 or not _current.until:  # reading the clock costs more than most items do
            try:
                remaining()
            except Exhausted:
                _exhaust()


class _Pattern:
    def __init__(self, parent: Json, pattern: str, path: Any) -> None:
        self._pattern = pattern
        if may_backtrack(pattern):
            self._quick_length = -1
            _ = self._search
        else:
            self._matches = _compile_pattern(pattern)
            self._quick_length = _QUICK_STEPS // steps_per_character(pattern)

    @functools.cached_property
    def _search(self) -> Callable[..., object]:
        import regex

        return regex.compile(in_python_syntax(self._pattern)).search

    def validate(self, instance: Json) -> None:
        if not isinstance(instance, str):
            return
        try:
            seconds = remaining()
            is_quick = len(instance) <= self._quick_length
            is_match = self._matches(instance) if is_quick else self._search(instance, timeout=seconds)
        except Exception:  # also a pattern that this engine cannot read, which must not pass for a mismatch
            _exhaust()
        if not is_match:
            raise ValueError("no match")


class _UniqueItems:
    """The validator's own compares each pair of integers that round to one float."""

    def __init__(self, parent: Json, is_wanted: bool, path: Any) -> None:
        self._is_wanted = is_wanted

    def validate(self, instance: Json) -> None:
        if self._is_wanted and isinstance(instance, list):
            spellings = {canonical(_with_integers(item)) for item in instance}
            if len(spellings) < len(instance):
                raise ValueError("an item is repeated")


def _with_integers(value: Json) -> Json:
    """To JSON Schema, 1.0 is the same number as 1."""
    if isinstance(value, dict):
        return {key: _with_integers(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


KEYWORDS = {_CALLBACK: _Callback, "pattern": _Pattern, "uniqueItems": _UniqueItems}
