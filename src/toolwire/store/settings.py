"""What operators have set, held in memory so that no call waits for the database to learn it."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future

from toolwire.store.database import Database, Unavailable
from toolwire.store.keys import Key, Keys

logger = logging.getLogger("toolwire")

_POLL_SECONDS = 0.5
_SHORTEST_PAUSE = 0.02
_PATIENCE_SECONDS = 1.0


class Settings:
    """While the database is down, the last ones stay in force."""

    def __init__(self, database: Database) -> None:
        self.keys: dict[str, Key] = {}
        """By hash."""
        self.is_reachable = True
        self._database = database
        self._revision = -1
        self._next_look: Future[None] = Future()
        self._woken = threading.Event()
        self._stopped = False

    def load(self) -> None:
        [(revision,)] = self._database.query("SELECT revision FROM toolwire_meta")
        if revision != self._revision:
            self.keys = {key.hash: key for key in Keys(self._database).all()}
            self._revision = revision

    def follow(self, each_look: Callable[[], None]) -> None:
        threading.Thread(target=self._poll, args=(each_look,), name="toolwire settings", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._woken.set()

    async def look_again(self) -> None:
        """So that a key works the moment it is made. All who ask meanwhile share one query."""
        if not self._database.is_private and self.is_reachable:
            look = asyncio.wrap_future(self._next_look)
            self._woken.set()
            await asyncio.wait([look], timeout=_PATIENCE_SECONDS)

    def _poll(self, each_look: Callable[[], None]) -> None:
        pause = threading.Event()
        while not self._stopped:
            look, self._next_look = self._next_look, Future()
            try:
                self.load()
                self.is_reachable = True
                each_look()
            except Unavailable as error:
                if self.is_reachable:
                    logger.warning("The store %s cannot be read: %s", self._database.name, error)
                self.is_reachable = False
            look.set_result(None)
            pause.wait(_SHORTEST_PAUSE)  # a flood of wrong keys must not become a flood of queries
            self._woken.wait(_POLL_SECONDS)
            self._woken.clear()
