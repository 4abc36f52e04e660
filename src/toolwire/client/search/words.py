"""From tools and queries to the words that are matched. Both sides are cut by the same rules."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from toolwire.core.tool import ToolInfo
from toolwire.core.values import Json

# Han and kana are written without spaces, and Hangul joins its particles to the word.
_UNSPACED = "\u3005\u3007\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
# Words that begin alike count for something, since stemming keeps "convert" and "conversion" apart.
_ROOT_LENGTH = 5

_PROSE_KEYWORDS = ("title", "description", "enum", "const")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_NESTED_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "then", "else")


class Document(NamedTuple):
    """A tool's words, joined by spaces."""

    name: str
    description: str
    parameters: str


def document(tool: ToolInfo) -> Document:
    name = tool.name if tool.id == tool.name else f"{tool.name} {tool.id}"
    return Document(
        " ".join(dict.fromkeys(words(name))),
        " ".join(words(tool.description)),
        " ".join(words(" ".join(_texts(tool.input_schema)))),
    )


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def words(text: str) -> Iterator[str]:
    """Only letters and digits come out, so no word can be taken for query syntax."""
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if unspaced:
            # Pairs stand in for words without a dictionary; single characters find words of one.
            yield from unspaced
            yield from map(str.__add__, unspaced, unspaced[1:])
            continue
        parts = [word] if word.isalpha() and word[1:].islower() else _HUMP.split(word)
        if len(parts) > 1:
            yield word.casefold()  # also whole, so that "github" finds "GitHub"
        for part in map(str.casefold, parts):
            yield part
            if len(part) >= _ROOT_LENGTH and part.isalpha():
                yield f"{part[:_ROOT_LENGTH]}0"  # the digit keeps it from the stemmer, and from whole words


def _texts(schema: Json) -> Iterator[str]:
    """Parameter names, descriptions and allowed values at any depth. A peer's schema may be malformed."""
    pending = [schema]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            yield node
        elif isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            pending += [node[key] for key in (*_PROSE_KEYWORDS, *_NESTED_SCHEMAS) if key in node]
            for key in _NAMED_SCHEMAS:
                if isinstance(named := node.get(key), dict):
                    pending += [*named, *named.values()]
