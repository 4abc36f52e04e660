"""JSON Schema's patterns, which are ECMA-262's: what matching one can cost, and the same pattern for `regex`."""

import math
import re

_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9k]")
_REPETITIONS = re.compile(r"([0-9]{1,9}),?\}")
_ESCAPE = re.compile(r"\\(?:u\{[0-9A-Fa-f]+\}|c[A-Za-z]|k<|.)", re.DOTALL)
_TOKEN = re.compile(rf"{_ESCAPE.pattern}|\[(?:\\.|[^\]\\])*\]|[.$]", re.DOTALL)

# ECMA-262's sets, as the inside of a character class. Python's are Unicode's.
_SETS = {
    r"\d": "0-9",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\w": "A-Za-z0-9_",
    r"\W": r"\x00-/:-@\[-\^`{-\U0010ffff",
    r"\s": r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
    r"\S": r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff"
    r"\u3001-\ufefe\uff00-\U0010ffff",
}
_OUTSIDE_A_CLASS = {".": r"[^\n\r\u2028\u2029]", "$": r"\Z", r"\k<": r"\g<"} | {
    escape: f"[{members}]" for escape, members in _SETS.items()
}


def may_backtrack(pattern: str) -> bool:
    return _BACKTRACKS.search(pattern) is not None


def steps_per_character(pattern: str) -> int:
    """An estimate of the worst case, for a pattern that cannot backtrack. It grows with counted repetitions."""
    return math.prod(sorted(map(int, _REPETITIONS.findall(pattern)))[-2:]) + 2


def in_python_syntax(pattern: str) -> str:
    def convert(token: re.Match[str]) -> str:
        if token[0][0] == "[":
            return _ESCAPE.sub(lambda escape: _SETS.get(escape[0]) or _character(escape[0]), token[0])
        return _OUTSIDE_A_CLASS.get(token[0]) or _character(token[0])

    return _TOKEN.sub(convert, pattern)


def _character(escape: str) -> str:
    if escape.startswith(r"\u{"):
        return f"\\U{int(escape[3:-1], 16):08x}"
    return f"\\x{ord(escape[2]) % 32:02x}" if len(escape) == 3 and escape[1] == "c" else escape
