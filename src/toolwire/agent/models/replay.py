"""A conversation in the shape that every provider accepts, whichever model made it."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolwire.agent.model import Answers, Message, Prompt, Turn
from toolwire.agent.models.tags import UNREADABLE, neutralised
from toolwire.core import messages
from toolwire.core.limits import Limits
from toolwire.core.values import Json, JsonObject
from toolwire.schema.repair.text import read_leniently
from toolwire.wire.tool_calls import ToolAnswer, ToolCall


class AnsweredCall(NamedTuple):
    """A call and its answer."""

    id: str
    name: str
    arguments: JsonObject
    answer: str
    is_error: bool


class Step(NamedTuple):
    """A turn that is not empty, with its answers."""

    text: str
    calls: list[AnsweredCall]
    native: JsonObject
    """Empty unless this provider made the turn."""


class CallIds:
    """Gives out call ids, each once."""

    def __init__(self, history: Sequence[Message] = (), legal: str = ".+") -> None:
        self._taken = {call.id for turn in history if isinstance(turn, Turn) for call in turn.calls}
        self._legal = re.compile(legal)
        self._spare = (f"call{number:05}" for number in itertools.count(1))

    def unique(self, wanted: str) -> str:
        while wanted in self._taken or not self._legal.fullmatch(wanted):
            wanted = next(self._spare)
        self._taken.add(wanted)
        return wanted


def replay(history: Sequence[Message], origin: str, ids: CallIds) -> Iterator[Prompt | Step]:
    for message, following in itertools.zip_longest(history, history[1:]):
        if isinstance(message, Prompt):
            yield message if message.text.strip() else Prompt(messages.text("agent.empty_prompt"))
        elif isinstance(message, Turn) and (message.calls or message.text.strip()):
            answers = following.answers if isinstance(following, Answers) else ()
            calls = [_answered_call(*pair, ids) for pair in itertools.zip_longest(message.calls, answers)]
            is_ours = isinstance(message.native, dict) and message.native.get("origin") == origin
            yield Step(message.text, calls, message.native if is_ours else {})


def _answered_call(call: ToolCall, answer: ToolAnswer | None, ids: CallIds) -> AnsweredCall:
    arguments = as_object(call.arguments)
    if call.name == UNREADABLE:
        text = messages.text("agent.unreadable_call", problem=arguments.get("problem"))
        answer = ToolAnswer(call, text, is_error=True)
    elif answer is None:
        answer = ToolAnswer(call, messages.text("agent.no_answer"), is_error=True)
    name = re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", call.name)[:64]
    return AnsweredCall(ids.unique(call.id), name, arguments, neutralised(answer.text), answer.is_error)


def as_object(arguments: str | JsonObject) -> JsonObject:
    """Providers refuse arguments that are no JSON object. Those are wrapped, so that the model sees its slip."""
    if isinstance(arguments, dict):
        return arguments
    value: Json
    try:
        value, _ = read_leniently(arguments.strip() or "{}", Limits().nesting, prose_may_follow=True)
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"invalid_json": arguments}
