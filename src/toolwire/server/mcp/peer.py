"""Who sent a message, and for how long they may listen."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from toolwire.core.caller import Caller
from toolwire.core.toolset import Feed
from toolwire.server.authenticator import Authenticator
from toolwire.server.http import Headers, Scope
from toolwire.server.stopping import Stopping


@dataclass(slots=True)
class Peer:
    authenticator: Authenticator
    stopping: Stopping
    caller: Caller
    authenticate_again: Callable[[], Awaitable[Caller]]
    scope: Scope = field(default_factory=dict)
    """Empty on standard input, as are the headers."""
    headers: Headers = field(default_factory=dict)
    session_id: str = ""
    """The transport's own, if it has one."""

    @contextmanager
    def changes(self) -> Iterator[Feed]:
        """Changes to the caller's tools, until the process stops or the caller is no longer admitted."""
        with (
            self.authenticator.feed_while_admitted(self.caller, self.authenticate_again) as feed,
            self.stopping.closes(feed.close),
        ):
            yield feed
