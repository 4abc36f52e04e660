"""Where each argument of a tool goes in its HTTP request."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from toolwire.core.values import Json
from toolwire.sources.openapi.styles import Style

Place: TypeAlias = Literal["path", "query", "header", "cookie", "body"]


class Slot(NamedTuple):
    """A parameter, a field of the body, or the whole body."""

    place: Place
    name: str
    schema: Json
    required: bool
    style: Style = Style()


class Body(NamedTuple):
    media_type: str
    slots: list[Slot]
    required: bool
    styles: Mapping[str, Style]
    """Of a form's fields."""
    is_whole: bool = False
    """Its one slot is the body, and not a field of it."""
    extras: Json = False
    """The schema of fields that it does not name."""


class Plan(NamedTuple):
    method: str
    path: str
    slots: Mapping[str, Slot]
    """By argument name."""
    body: Body | None
    accept: str
    expects_json: bool = False
    """Whether a success is declared as JSON, and never as a web page."""
    routes: Sequence[str] = ()
    """All the paths of its document."""
