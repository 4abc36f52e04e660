"""Whether the answer to a request has left for a caller who was still waiting."""

from collections.abc import Callable
from typing import Self


class Delivery:
    """A `with` block around the work on one request and the sending of its answer.

    The answer counts as delivered if the block ends normally. A disconnect or a cancel ends it with an exception.
    """

    __slots__ = ("_is_delivered", "_listeners", "name", "on_listen")

    def __init__(self, name: str = "") -> None:
        self.name = name
        """Tells this request from all others. Where a protocol has cancels, it is the name that they use."""
        self.on_listen: Callable[[], None] | None = None
        """Set by an entrance that watches closely for a disconnect only once someone needs to know of it."""
        self._listeners: list[Callable[[bool], None]] = []
        self._is_delivered: bool | None = None

    def listen(self, listener: Callable[[bool], None]) -> None:
        """Have `listener` told, once, whether the answer was delivered."""
        if self._is_delivered is not None:
            listener(self._is_delivered)
            return
        self._listeners.append(listener)
        if self.on_listen is not None:
            self.on_listen()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        self._is_delivered, self.on_listen = exception_type is None, None
        while self._listeners:
            self._listeners.pop()(self._is_delivered)
