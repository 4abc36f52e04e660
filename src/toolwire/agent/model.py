"""What the loop needs of a model, and the conversation as it keeps it."""

from collections.abc import AsyncGenerator, Sequence
from typing import Protocol, TypeAlias

import msgspec

from toolwire.core.values import Json
from toolwire.wire.providers import Exports
from toolwire.wire.tool_calls import ToolAnswer, ToolCall


class ModelError(Exception):
    """The model gave no whole reply. The message says why, and no call of that reply has run."""


class Prompt(msgspec.Struct, frozen=True, tag=True):
    """What the user said."""

    text: str
    today: str = ""
    """The date and time when it was said, as a sentence. That of the first prompt is in the system prompt."""


class Turn(msgspec.Struct, frozen=True, tag=True):
    """One whole reply of the model."""

    text: str
    calls: Sequence[ToolCall] = ()
    native: Json = None
    """What its provider must be sent back unchanged, such as reasoning and signatures."""


class Answers(msgspec.Struct, frozen=True, tag=True):
    """One for each call of the turn before, in order."""

    answers: Sequence[ToolAnswer]


Message: TypeAlias = Prompt | Turn | Answers


class Text(msgspec.Struct, frozen=True):
    """A piece of the reply, as it arrives."""

    text: str


class Thinking(msgspec.Struct, frozen=True):
    """A piece of the model's reasoning, as it arrives."""

    text: str


class Model(Protocol):
    """One whose `needs_fixed_tools` is true is offered the same tools after a search as before it."""

    def reply(
        self, system: str, history: Sequence[Message], tools: Exports
    ) -> AsyncGenerator[Text | Thinking | Turn]:
        """Streams one reply. Its last item is the `Turn`, and only if the reply is whole: else `ModelError`."""

    async def close(self) -> None:
        """Let go of connections. A later reply opens new ones."""
