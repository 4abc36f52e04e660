"""MCP content blocks as text, for readers that take nothing else."""

from toolwire.core import messages
from toolwire.core.result import Result
from toolwire.core.values import JsonObject, to_text


def text_of(block: JsonObject) -> str | None:
    """That of a text block, or of an embedded document."""
    text = _content(block).get("text")
    return text if isinstance(text, str) else None


def as_text(block: JsonObject) -> str:
    """A block that has no text is named and not dropped."""
    if (text := text_of(block)) is not None:
        return text
    content = _content(block)
    about = " ".join(str(content[key]) for key in ("mimeType", "uri", "description") if content.get(key))
    return messages.text("wire.block_not_shown", type=block.get("type"), about=about)


def beside_data(result: Result, data_text: str) -> list[str]:
    """What a success says that `data_text`, the JSON of its data, does not."""
    parts = [text for text in map(as_text, result.content) if to_text(text)[1:-1] not in data_text]
    return [*parts, result.success_message] if result.success_message else parts


def _content(block: JsonObject) -> JsonObject:
    resource = block.get("resource")
    return resource if isinstance(resource, dict) else block
