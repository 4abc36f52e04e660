"""What a provider cannot take as a keyword, the model can still read in a description."""

from collections.abc import Iterable

from toolwire.core.values import Json, JsonObject, to_text


def note(keyword: str, value: Json) -> str:
    return f"{keyword}: {to_text(value)}"


def noted(node: JsonObject, notes: Iterable[str]) -> JsonObject:
    if not (text := "; ".join(notes)):
        return node
    return node | {"description": f"{node.get('description', '')} ({text})".lstrip()}
