"""What operators have set, held in memory so that no call waits for the database to learn it."""

import asyncio
import functools
import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future

from toolwire.core.versions import Overrides
from toolwire.store.database import Database, Unavailable
from toolwire.store.keys import Key, Keys
from toolwire.store.rollouts import Rollouts

logger = logging.getLogger("toolwire")

_POLL_SECONDS = 0.5
_SHORTEST_PAUSE = 0.02
_PATIENCE_SECONDS = 1.0


class Settings:
    """While the database is down, the last ones stay in force."""

    def __init__(self, database: Database) -> None:
        self.keys: dict[str, Key] = {}
        """By hash."""
        self.sign_ins: dict[str, float] = {}
        """When each expires, by hash."""
        self.overrides: Mapping[str, Overrides] = {}
        self.is_reachable = True
        self.after_look: Callable[[], None] = lambda: None
        self._database = database
        self._loading = threading.Lock()
        self._revision = -1
        self._next_look: Future[None] = Future()
        self._woken = threading.Event()
        self._stopped = False

    def load(self) -> None:
        with self._loading:
            [(revision,)] = self._database.query("SELECT revision FROM toolwire_meta")
            if revision != self._revision:
                keys = Keys(self._database)
                self.keys = {key.hash: key for key in keys.all()}
                self.sign_ins = keys.sign_ins()
                self.overrides = Rollouts(self._database).overrides()
                self._revision = revision
            self.after_look()

    def follow(self) -> None:
        listen = functools.partial(self._database.listen, self._woken.set, lambda: self._stopped)
        for work in (self._poll, listen):
            threading.Thread(target=work, name="toolwire settings", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._woken.set()

    async def look_again(self) -> None:
        """So that a key works the moment it is made. All who ask meanwhile share one query."""
        if not self._database.is_private and self.is_reachable:
            look = asyncio.wrap_future(self._next_look)
            self._woken.set()
            await asyncio.wait([look], timeout=_PATIENCE_SECONDS)

    def _poll(self) -> None:
        pause = threading.Event()
        while not self._stopped:
            look, self._next_look = self._next_look, Future()
            try:
                self.load()
                if not self.is_reachable:
                    logger.info("The store %s can be read again.", self._database.name)
                self.is_reachable = True
            except Unavailable as error:
                if self.is_reachable:
                    logger.warning("The store %s cannot be read: %s", self._database.name, error)
                self.is_reachable = False
            look.set_result(None)
            pause.wait(_SHORTEST_PAUSE)  # a flood of wrong keys must not become a flood of queries
            self._woken.wait(_POLL_SECONDS)
            self._woken.clear()
