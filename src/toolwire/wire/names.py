"""Names that every model provider and MCP client accepts."""

import re

from toolwire.core.values import digest

_LEGAL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_ILLEGAL_RUN = re.compile(r"[^A-Za-z0-9_-]+")
_MARK_LENGTH = 8


def legal_name(name: str) -> str:
    """A legal name stays. Any other gets a mark of its own, so the answer never depends on its neighbours."""
    return name if _LEGAL.fullmatch(name) else _marked(name, name)


def imported_name(source: str, name: str) -> str:
    """`source__name` wherever that can be read in one way only."""
    joined = f"{source}__{name}"
    is_plain = "__" not in source and not source.endswith("_") and _LEGAL.fullmatch(joined)
    return joined if is_plain else _marked(joined, (source, name))


def imported_description(source: str, name: str, description: str) -> str:
    """Where `imported_name` loses words, as it does Chinese ones, the description begins with them."""
    joined = f"{source}__{name}"
    is_cut = len(joined) > 63 - _MARK_LENGTH and imported_name(source, name) != joined
    if joined.isascii() and not is_cut:
        return description
    return f"{source}.{name}: {description}" if description else f"{source}.{name}"


def _marked(text: str, identity: object) -> str:
    stem = _ILLEGAL_RUN.sub("_", text).strip("_")
    stem = stem if stem[:1].isalpha() else f"_{stem}".removesuffix("_")
    return f"{stem[: 63 - _MARK_LENGTH]}_{digest(identity)[:_MARK_LENGTH]}"
