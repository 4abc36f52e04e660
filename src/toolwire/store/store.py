"""A store: one database, and the parts that use it."""

import contextlib
import os
from pathlib import Path
from typing import Any

from toolwire.core.catalog import Catalog
from toolwire.core.errors import ConfigError
from toolwire.core.extras import require
from toolwire.core.limits import Limits
from toolwire.store.calls import CallLog
from toolwire.store.claims import Claims
from toolwire.store.cleanup import Cleanup
from toolwire.store.database import Database, Unavailable
from toolwire.store.keys import Keys
from toolwire.store.leases import Leases
from toolwire.store.migrations import migrate
from toolwire.store.rollouts import Rollouts
from toolwire.store.settings import Settings
from toolwire.store.sqlite import Sqlite
from toolwire.store.statistics import Statistics
from toolwire.store.unknowns import Unknowns
from toolwire.store.writer import Writer

Location = str | os.PathLike[str]
MEMORY = ":memory:"


class Store:
    """Opening creates and migrates it. Raises `ConfigError`."""

    def __init__(self, location: Location = MEMORY, limits: Limits | None = None) -> None:
        limits = limits or Limits()
        self.database = database = database_at(location)
        self.name = database.name
        self.settings = Settings(database)
        try:
            self.id = migrate(database)
            self.settings.load()
        except Unavailable as error:
            raise ConfigError(f"The store {self.name} cannot be opened: {error}") from None
        self._writer = Writer()
        self.leases = Leases(database, limits.lease_seconds)
        self._cleanup = Cleanup(database, self.leases, limits)
        self.keys = Keys(database)
        self.rollouts = Rollouts(database)
        self.statistics = Statistics(database)
        database.after_announcing = self._load_own_change
        self.unknowns = Unknowns(database, self.leases)
        self.claims = Claims(database, self._writer, self.leases, limits, lambda: self.settings.is_reachable)
        self.calls = CallLog(database, self._writer)
        self._writer.duties = (self.claims, self.calls, self._cleanup)

    @property
    def is_up(self) -> bool:
        """Whether the latest tries at reading and at writing succeeded."""
        return self.settings.is_reachable and not self.claims.is_failing and not self.calls.is_failing

    def serve(self, catalog: Catalog[Any]) -> None:
        """Keep `catalog` in step with what operators change, and clean up also while no call comes."""
        declared = -1

        def after_look() -> None:
            nonlocal declared
            catalog.override(self.settings.overrides)
            if (revision := catalog.revision) != declared:
                with contextlib.suppress(Unavailable):  # tried again at the next look
                    self.rollouts.declare(catalog.tools())
                    declared = revision
            if (self._cleanup.is_pending or self.claims.is_failing) and not self.database.is_private:
                self._writer.wake()

        self.settings.after_look = after_look
        after_look()
        if not self.database.is_private:
            self.settings.follow()

    def close(self) -> None:
        self.settings.stop()
        self.claims.close()
        self.calls.close()
        self.database.close()

    def _load_own_change(self) -> None:
        with contextlib.suppress(Unavailable):  # the change is made, and the poll will find it
            self.settings.load()


def database_at(location: Location) -> Database:
    """It connects at its first use."""
    location = os.fspath(location)
    if location.startswith(("postgresql://", "postgres://")):
        require("psycopg", "postgres", "A PostgreSQL store")
        from toolwire.store.postgres import Postgres

        return Postgres(location)
    if "://" in location:
        raise ConfigError("A store is the path of a SQLite file, or a URL that begins with postgresql://.")
    return Sqlite(None if location == MEMORY else Path(location).expanduser().resolve())
