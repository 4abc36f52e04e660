"""A conversation in the shape that every provider accepts, whichever model made it."""

import hashlib
import itertools
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from toolwire.agent.model import Answers, Message, Prompt, Turn
from toolwire.agent.models.tags import UNREADABLE, neutralised
from toolwire.core import messages
from toolwire.core.limits import Limits
from toolwire.core.values import Json, JsonObject
from toolwire.schema.repair.text import read_leniently
from toolwire.wire.tool_calls import ToolAnswer, ToolCall

_SAYS_BAD_REASONING = re.compile(
    r"invalid .?(signature|data).? in .?(redacted_)?thinking|encrypted[ _]content", re.IGNORECASE
)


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
    """Empty unless this provider made the turn, and would take its reasoning back."""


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


class Conversation:
    """What one request tells the provider `origin`.

    Claude binds its signed thinking to the system prompt, the tools and the messages before it, and refuses it after
    any other. Such a turn therefore keeps a digest of these, and goes back without its thinking once they differ.

    Args:
        legal_id: The pattern of the call ids that the provider takes.
        is_afresh: Leave out all earlier reasoning, now and in later requests, since the provider has refused it.
    """

    def __init__(
        self,
        system: str,
        history: Sequence[Message],
        definitions: list[JsonObject],
        origin: str,
        *,
        legal_id: str = ".+",
        is_afresh: bool = False,
    ) -> None:
        self.system = system
        self.definitions = definitions
        self.parts: list[Prompt | Step] = []
        self.new_ids = CallIds(history)
        self._origin = origin
        self._is_afresh = is_afresh
        self._prefix = _digest(system, definitions)
        self._today = ""
        self._sent_ids = CallIds(legal=legal_id)
        restarts = [at for at, message in enumerate(history) if self._own(message).get("is_afresh")]
        start = len(history) if is_afresh else max(restarts, default=0)
        for at, (message, following) in enumerate(itertools.zip_longest(history, history[1:])):
            if isinstance(message, Prompt):
                self._add_prompt(message)
            elif isinstance(message, Turn) and (message.calls or message.text.strip()):
                answers = following.answers if isinstance(following, Answers) else ()
                self._add_turn(message, answers, self._own(message) if at >= start else {})

    def native(self, echoed: JsonObject, *, is_bound: bool = False) -> JsonObject:
        """The `native` of the turn that answers this request."""
        marks: JsonObject = {"prefix": self._prefix} if is_bound else {}
        marks |= {"is_afresh": True} if self._is_afresh else {}
        return {"origin": self._origin, **echoed, **marks}

    def _own(self, message: Message) -> JsonObject:
        native = message.native if isinstance(message, Turn) else None
        return native if isinstance(native, dict) and native.get("origin") == self._origin else {}

    def _add_prompt(self, prompt: Prompt) -> None:
        text = prompt.text if prompt.text.strip() else messages.text("agent.empty_prompt")
        if self._today and prompt.today not in ("", self._today):
            text = messages.text("agent.later_prompt", today=prompt.today, prompt=text)
        self._today = prompt.today or self._today
        self.parts.append(Prompt(text))
        self._prefix = _digest(self._prefix, text)

    def _add_turn(self, turn: Turn, answers: Sequence[ToolAnswer], native: JsonObject) -> None:
        if not self.parts:  # a history that was trimmed must still begin with the user
            self._add_prompt(Prompt(""))
        calls = [_answered_call(*pair, self._sent_ids) for pair in itertools.zip_longest(turn.calls, answers)]
        native = native if native.get("prefix", self._prefix) == self._prefix else {}
        self.parts.append(Step(turn.text, calls, native))
        self._prefix = _digest(self._prefix, turn.text, calls, bool(native))


def refuses_reasoning(refusal: Exception) -> bool:
    """Whether a provider has refused the reasoning that was sent back, as it does under another account's key."""
    return bool(_SAYS_BAD_REASONING.search(str(refusal)))


def _digest(*parts: object) -> str:
    """Text that is not valid Unicode is reported later, when it is sent."""
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:32]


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
