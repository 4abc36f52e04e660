"""A value as the text of a parameter, in each of OpenAPI's styles."""

from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import quote

from toolwire.core.values import Json, JsonObject, to_text
from toolwire.sources.openapi.document import Unsupported
from toolwire.sources.openapi.media import is_json

_DELIMITERS = {"spaceDelimited": " ", "tabDelimited": "\t", "pipeDelimited": "|"}
_NAMES = frozenset({"simple", "label", "matrix", "form", "cookie", "deepObject", *_DELIMITERS})


def escape(text: str) -> str:
    return quote(text, safe="")


def as_text(value: Json) -> str:
    """Booleans are `true` and `false`, and whatever is nested too deeply for its style is JSON."""
    return value if isinstance(value, str) else to_text(value)


class Style(NamedTuple):
    name: str = "form"
    explode: bool = True
    as_json: bool = False

    @classmethod
    def of(cls, declared: JsonObject, default: str) -> "Style":
        """From a parameter, or from the encoding of a form's field."""
        name = declared.get("style") or default
        if name not in _NAMES:
            raise Unsupported(f"the parameter style {name!r} is unknown")
        media_types = declared.get("content") or [declared.get("contentType") or ""]
        return cls(name, bool(declared.get("explode", name == "form")), any(map(is_json, media_types)))

    def pairs(self, name: str, value: Json, escape: Callable[[str], str] = escape) -> list[tuple[str, str]]:
        """For a query, a cookie or a form. The values are escaped, and the names are not."""
        if self.as_json:
            return [(name, escape(to_text(value)))]
        if self.name == "deepObject":
            return [(key, escape(as_text(leaf))) for key, leaf in _leaves(name, value)]
        if self.explode and isinstance(value, dict):
            members = [(key, member) for key, member in value.items() if member is not None]
            return [(key, escape(text)) for key, member in members for text in _items(member)]
        if self.explode:
            return [(name, escape(text)) for text in _items(value)]
        return [(name, self._joined(value, escape))]

    def text(self, name: str, value: Json, escape: Callable[[str], str] = escape) -> str:
        """For a path or a header."""
        if self.as_json:
            return escape(to_text(value))
        lead = {"label": ".", "matrix": ";"}.get(self.name, "")
        label = f"{escape(name)}=" if self.name == "matrix" else ""
        if not self.explode:
            return lead + label + self._joined(value, escape)
        if isinstance(value, dict):
            pieces = [f"{escape(key)}={escape(as_text(member))}" for key, member in value.items()]
        else:
            pieces = [label + escape(text) for text in _items(value)]
        return lead + (lead or ",").join(pieces)

    def _joined(self, value: Json, escape: Callable[[str], str]) -> str:
        flat = [one for pair in value.items() for one in pair] if isinstance(value, dict) else value
        delimiter = escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ","
        return delimiter.join(map(escape, _items(flat)))


def _items(value: Json) -> list[str]:
    return [as_text(item) for item in (value if isinstance(value, list) else [value])]


def _leaves(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}[{key}]", member)
    elif value is not None:
        yield name, value
