"""Keeping a gateway's own credentials out of what its sources say."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress

from toolwire.core.values import Json, JsonObject, shorten, to_text
from toolwire.schema.secrets import MASK
from toolwire.sources.secrets import Secrecy, Setting, classify

_LINE_LENGTH = 2000
_SHORTEST_WORD = 4
_SHORTEST_SETTING = 6
"""Shorter values are flags such as `true`, and hiding them would only garble the text."""
_PLAIN_RUN = re.compile(r"[A-Za-z0-9]+")


class Redactor:
    """Hides the least in data, which must stay whole; more in an error; and the most in the operator's log."""

    def __init__(self, settings: Iterable[Setting]) -> None:
        self._settings = list(settings)
        found = {part for setting in self._settings for part in classify(setting)}

        def values(secrecy: Secrecy, shortest: int = 1) -> set[str]:
            return {part.value for part in found if part.secrecy is secrecy and len(part.value) >= shortest}

        secrets = values(Secrecy.SECRET)
        secrets |= {form for secret in secrets for form in _base64_forms(secret)}
        self._short = {
            (part.name.lower(), part.value) for part in found if part.secrecy is Secrecy.SHORT_SECRET
        }
        in_data = [*_spellings(secrets), *(_assignment(name, value) for name, value in self._short)]
        words = values(Secrecy.SHORT_SECRET, _SHORTEST_WORD) | values(Secrecy.UNKNOWN, _SHORTEST_SETTING)
        in_errors = [*in_data, *(f"(?<![A-Za-z0-9]){word}(?![A-Za-z0-9])" for word in _spellings(words))]
        self._in_data = _any_of(in_data)
        self._in_errors = _any_of(in_errors)
        self._in_log = _any_of([*_spellings(values(Secrecy.PUBLIC, _SHORTEST_SETTING)), *in_errors])
        # No escaping changes letters and digits, so JSON that lacks these runs holds no secret in any spelling.
        self._clues = {
            max(_PLAIN_RUN.findall(value), key=len, default="")
            for value in secrets | values(Secrecy.SHORT_SECRET)
        }

    def knowing(self, secret_names: set[str]) -> "Redactor":
        """One that also takes the settings with these lower-case names for secrets."""
        return Redactor(
            setting._replace(is_secret=True) if setting.name.lower() in secret_names else setting
            for setting in self._settings
        )

    def data(self, value: Json) -> Json:
        """A JSON value without secrets. Raises `RecursionError` for one that is nested too deeply."""
        if not self._clues:
            return value
        with suppress(UnicodeEncodeError):  # a document's text may hold half an emoji
            if not self._has_clue(to_text(value)):
                return value
        return self._scrubbed(value)

    def block(self, block: JsonObject) -> JsonObject:
        """An MCP content block without secrets. Bytes in it stay valid base64, and keep their length."""
        if not self._clues:
            return block
        scrubbed: JsonObject = {}
        for key, member in block.items():
            if key in ("data", "blob") and isinstance(member, str):
                scrubbed[key] = self._bytes(member)
            else:
                scrubbed[key] = self.block(member) if isinstance(member, dict) else self.data(member)
        return scrubbed

    def error(self, text: str) -> str:
        return _masked(self._in_errors, text)

    def line(self, text: str) -> str:
        """For the log: also short, and unable to forge a log line or drive a terminal."""
        short = shorten(_masked(self._in_log, self.error(text)), _LINE_LENGTH)
        return "".join(
            char if char.isprintable() else char.encode("unicode_escape").decode() for char in short
        )

    def _has_clue(self, text: str) -> bool:
        return any(map(text.__contains__, self._clues))

    def _scrubbed(self, value: Json, key: str = "") -> Json:
        if isinstance(value, str) and self._has_clue(value):
            return MASK if (key.lower(), value) in self._short else _masked(self._in_data, value)
        if isinstance(value, dict):
            return {self._scrubbed(name): self._scrubbed(member, name) for name, member in value.items()}
        return [self._scrubbed(item, key) for item in value] if isinstance(value, list) else value

    def _bytes(self, encoded: str) -> str:
        try:
            content = base64.b64decode(encoded, validate=True)
        except ValueError:
            return _masked(self._in_data, encoded)
        text = content.decode(errors="surrogateescape")
        if self._in_data is None or not self._has_clue(text):
            return encoded
        text = self._in_data.sub(lambda found: _hide(found, "*" * len(found[found.lastindex or 0])), text)
        return base64.b64encode(text.encode(errors="surrogateescape")).decode()


def _any_of(patterns: list[str]) -> re.Pattern[str] | None:
    return re.compile("|".join(patterns)) if patterns else None


def _masked(pattern: re.Pattern[str] | None, text: str) -> str:
    return text if pattern is None else pattern.sub(_hide, text)


def _hide(found: re.Match[str], mask: str = MASK) -> str:
    """Where a pattern has a group, the group is the secret, and what comes before it stays."""
    return found.string[found.start() : found.start(found.lastindex or 0)] + mask


def _assignment(name: str, value: str) -> str:
    """A short secret may be a usual word too, so in data it is hidden only beside its name or in a URL's login."""
    spelled = _spelling(value)
    named = rf"(?i:{re.escape(name)})\\?[\"']?(?: ?[=:] ?|%3[Dd]| )\\?[\"']?"
    return rf"{named}({spelled})(?![A-Za-z0-9])|://[^/:@\s]{{0,100}}:({spelled})(?=@)"


def _spellings(values: set[str]) -> list[str]:
    """The longest first, since one secret may begin with another."""
    return [_spelling(value) for value in sorted(values, key=lambda value: (-len(value), value))]


def _spelling(value: str) -> str:
    """A pattern for the value, with any of its characters escaped as URLs, JSON or HTML escape them."""
    return "".join(char if char.isascii() and char.isalnum() else _escapes(char) for char in value)


def _escapes(char: str) -> str:
    units = char.encode("utf-16-be", errors="surrogatepass").hex(" ", 2).split()
    coded = [
        "".join(f"%(?:25)?{byte:02x}" for byte in char.encode(errors="surrogatepass")),
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        f"&#(?:0*{ord(char)}|x0*{ord(char):x});",
    ]
    named = {" ": r"\+", "\n": r"\\n", "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
    coded += [named[char]] if char in named else []
    literal = rf"\\{{0,3}}{re.escape(char)}" if char in "/\\\"'" else re.escape(char)
    return f"(?:(?i:{'|'.join(coded)})|{literal})"


def _base64_forms(secret: str) -> set[str]:
    """Alone, and inside a longer text, where its characters depend on its offset."""
    raw = secret.encode(errors="surrogatepass")
    alone = base64.b64encode(raw).decode()
    forms = {alone, alone.rstrip("=")}
    for offset, skipped in enumerate((0, 2, 3)):
        forms.add(base64.b64encode(bytes(offset) + raw).decode()[skipped : (offset + len(raw)) * 4 // 3])
    forms |= {form.replace("+", "-").replace("/", "_") for form in forms}
    return {form for form in forms if len(form) >= 8}
