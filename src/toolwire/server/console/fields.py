"""A form's fields from a schema, and arguments from what was typed in them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote

from toolwire.core.values import Json, JsonObject, decode, to_text
from toolwire.schema.params import summarise_parameters
from toolwire.schema.secrets import MASK
from toolwire.service.served import Served

_EXAMPLES = {
    "date": "2025-11-20",
    "time": "14:30",
    "date-time": "2025-11-20T14:30+08:00",
    "array": "[…]",
    "object": "{…}",
}


class Field(NamedTuple):
    name: str
    summary: JsonObject
    is_secret: bool

    @property
    def control(self) -> str:
        """Quoted, because a browser rewrites line breaks in a control's name."""
        return f"argument.{quote(self.name)}"

    @property
    def choices(self) -> Sequence[Json]:
        """Each is submitted as its JSON."""
        return self.summary.get("enum") or ([True, False] if self.summary["type"] == "boolean" else [])

    @property
    def placeholder(self) -> str:
        if (default := self.summary.get("default")) is not None and not self.is_secret:
            return default if isinstance(default, str) else to_text(default)
        return _EXAMPLES.get(str(self.summary.get("format", self.summary["type"])), "")

    def read(self, text: str) -> Json:
        """What is not JSON goes on as text, for the pipeline to repair or refuse as it would a model's."""
        if self.summary["type"] == "string" and not self.choices:
            return text
        try:
            return decode(text)
        except (ValueError, RecursionError):
            return text


def fields_of(tool: Served) -> list[Field]:
    secrets = tool.checker.secrets
    return [
        Field(name, summary, secrets is not None and secrets.mask("", (name,)) == MASK)
        for name, summary in summarise_parameters(tool.input_schema).items()
    ]


def arguments_from(fields: Sequence[Field], form: Mapping[str, str]) -> JsonObject:
    """An empty field is left out."""
    return {field.name: field.read(form[field.control]) for field in fields if field.control in form}
