"""What a running agent tells its caller, beside the model's text."""

from typing import Literal, TypeAlias

import msgspec

from toolwire.agent.model import Text, Thinking
from toolwire.core.call import Call
from toolwire.core.result import Result


class Calling(msgspec.Struct, frozen=True):
    """The model has asked for a call. It has not been approved or run yet."""

    name: str
    call: Call


class Called(msgspec.Struct, frozen=True):
    """A call has ended, or was refused."""

    name: str
    call: Call
    result: Result


class Outcome(msgspec.Struct, frozen=True):
    """The last event."""

    text: str
    """The model's answer or, unless `stop` is "done", why there is none."""
    stop: Literal["done", "step_limit", "write_in_doubt"]
    calls: list[Called]


Event: TypeAlias = Text | Thinking | Calling | Called | Outcome
