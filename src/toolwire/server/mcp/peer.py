"""Who sent a message, and for how long they may listen."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from toolwire.core.caller import Caller
from toolwire.core.feed import Feed
from toolwire.server.authenticator import Authenticator
from toolwire.server.http import Headers, Scope
from toolwire.server.stopping import Stopping
from toolwire.service.service import Service


@dataclass(slots=True)
class Peer:
    service: Service
    authenticator: Authenticator
    stopping: Stopping
    scope: Scope
    headers: Headers
    caller: Caller
    session_id: str = ""
    """The transport's own, if it has one."""

    @contextmanager
    def changes(self) -> Iterator[Feed]:
        """Changes to the caller's tools, until the process stops or the caller is no longer admitted."""
        with self.service.feed(self.caller) as feed, self.stopping.closes(feed.close):
            admission = asyncio.create_task(
                self.authenticator.until_changed(self.scope, self.headers, self.caller)
            )
            admission.add_done_callback(lambda _: feed.close())
            try:
                yield feed
            finally:
                admission.cancel()
