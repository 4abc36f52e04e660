"""Types of the MCP SDK and of FastMCP, told by their names so that neither package is imported."""

import functools
import sys
from typing import Literal

from toolwire.core import messages

SdkKind = Literal["result", "error", "block", "media", "unfinished"]

_PACKAGES = frozenset({"mcp", "mcp_types", "fastmcp"})
_KINDS: dict[str, SdkKind] = {
    **dict.fromkeys(("CallToolResult", "ToolResult"), "result"),
    **dict.fromkeys(("ErrorData", "JSONRPCError"), "error"),
    **dict.fromkeys(
        ("TextContent", "ImageContent", "AudioContent", "ResourceLink", "EmbeddedResource"), "block"
    ),
    **dict.fromkeys(("Image", "Audio", "File"), "media"),
    **dict.fromkeys(("InputRequiredResult", "InputRequiredToolResult", "CreateTaskResult"), "unfinished"),
}


def is_sdk_loaded() -> bool:
    """Until one of the packages is, no value can be of its types."""
    return "mcp" in sys.modules or "mcp_types" in sys.modules


def lineage(cls: type) -> list[tuple[str, str]]:
    """The top-level package and the name of a class and of each of its bases, nearest first."""
    return [(str(base.__module__).partition(".")[0], base.__name__) for base in cls.__mro__]


def sdk_kind(cls: type) -> SdkKind | None:
    """What a tool of those packages means by returning a value of this class. `None` for plain data."""
    return _sdk_kind(cls)


@functools.lru_cache(maxsize=1024)
def _sdk_kind(cls: type) -> SdkKind | None:
    return next(
        (_KINDS[name] for package, name in lineage(cls) if package in _PACKAGES and name in _KINDS), None
    )


def refuse_sdk_value(value: object) -> None:
    """Raises `ValueError` for a value that only looks like data: it may stand for a failure."""
    if sdk_kind(type(value)) is not None:
        raise ValueError(messages.text("function.sdk_value_as_data", type=type(value).__name__))
