"""A store: one database, and the parts that use it."""

import os
from pathlib import Path

from toolwire.core.errors import ConfigError
from toolwire.core.limits import Limits
from toolwire.store.calls import CallLog
from toolwire.store.claims import Claims
from toolwire.store.cleanup import Cleanup
from toolwire.store.database import Database, Unavailable
from toolwire.store.keys import Keys
from toolwire.store.migrations import migrate
from toolwire.store.settings import Settings
from toolwire.store.sqlite import Sqlite
from toolwire.store.unknowns import Unknowns
from toolwire.store.writer import Writer

Location = str | os.PathLike[str]
MEMORY = ":memory:"


class Store:
    """Opening creates and migrates it. Raises `ConfigError`."""

    def __init__(self, location: Location = MEMORY, limits: Limits | None = None) -> None:
        limits = limits or Limits()
        self.database = database = _database_at(os.fspath(location))
        self.name = database.name
        self.settings = Settings(database)
        try:
            self.id = migrate(database)
            self.settings.load()
        except Unavailable as error:
            raise ConfigError(f"The store {self.name} cannot be opened: {error}") from None
        self._writer = Writer()
        self._cleanup = Cleanup(database, limits)
        self.keys = Keys(database)
        self.unknowns = Unknowns(database)
        self.claims = Claims(database, self._writer, limits)
        self.calls = CallLog(database, self._writer)
        self._writer.duties = (self.claims, self.calls, self._cleanup)

    def serve(self) -> None:
        """Follow what operators change, and clean up also while no call comes."""
        if not self.database.is_private:
            self.settings.follow(self._clean_if_due)

    def close(self) -> None:
        self.settings.stop()
        self.calls.close()
        self.database.close()

    def _clean_if_due(self) -> None:
        if self._cleanup.is_pending:
            self._writer.wake()


def _database_at(location: str) -> Database:
    if "://" in location:
        raise ConfigError("A store is the path of a SQLite file.")
    return Sqlite(None if location == MEMORY else Path(location).expanduser().resolve())
