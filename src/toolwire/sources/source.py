"""What a gateway needs of anything that it imports tools from."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, NoReturn, Protocol

from toolwire.core.tool import Tool


class Down(Exception):
    """A source cannot be reached or read. The message is for its operator, and holds no secret."""


class Offer(NamedTuple):
    tools: Sequence[Tool]
    """Each under the id that it has at its source."""
    skipped: Mapping[str, str] = {}
    """Why each of the others cannot be a tool, by its id."""


class Source(Protocol):
    """Making one does no I/O. It and its tools' handlers stay on the event loop that runs it."""

    async def run(self, offer: Callable[[Offer], None]) -> NoReturn:
        """Connect, and offer all the tools: at once, and again whenever they change.

        Raises `Down` when the connection fails or is lost, and is then run again after a pause. Handlers that
        were offered by one run work in the next. Once cancelled, it leaves no connection or process behind.
        """
