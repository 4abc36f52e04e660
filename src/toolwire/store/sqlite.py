"""SQLite, in a file or in memory."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolwire.core.errors import ConfigError
from toolwire.store.database import Database, Row

_LOCK_SECONDS = 2.0


class Sqlite(Database):
    serial = "INTEGER PRIMARY KEY"
    table_named = "SELECT 1 FROM sqlite_master WHERE name = ?"
    errors = (sqlite3.Error, OSError)

    def __init__(self, path: Path | None) -> None:
        if sqlite3.sqlite_version_info < (3, 33):  # UPDATE FROM, by which a claim gets its result
            raise ConfigError(
                f"The store needs SQLite 3.33 or later, and this Python has {sqlite3.sqlite_version}. "
                "Use a Python built with a newer one, or a PostgreSQL store."
            )
        super().__init__(size=4 if path else 1)
        self._path = path
        self.name = str(path or "memory")
        self.is_private = path is None

    def _connect(self) -> "_Connection":
        if self._path is not None and not self._path.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(self._path, os.O_CREAT, 0o600))  # it will hold callers' arguments and results
        return _Connection(self._path or ":memory:")


class _Connection:
    def __init__(self, path: Path | str) -> None:
        self._raw = sqlite3.connect(
            path, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._raw.execute("PRAGMA synchronous = FULL")
        self._raw.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops at the drive's cache
        self._raw.execute("PRAGMA journal_size_limit = 67108864")
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                self._raw.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:  # this one statement does not wait for a lock by itself
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def query(self, sql: str, *values: object) -> list[Row]:
        return self._raw.execute(sql, values).fetchall()

    def change(self, sql: str, *values: object) -> int:
        return self._raw.execute(sql, values).rowcount

    def now(self) -> float:
        return time.time()

    @contextmanager
    def transaction(self, *, alone: bool = False) -> Iterator[None]:
        self._raw.execute("BEGIN IMMEDIATE")
        with self._raw:
            yield

    def notify(self) -> None:
        pass

    def close(self) -> None:
        self._raw.close()
