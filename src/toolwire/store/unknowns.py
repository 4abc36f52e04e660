"""Writes whose outcome nobody knows, and an operator's word on them."""

import msgspec

from toolwire.core.errors import ConfigError
from toolwire.core.result import Result
from toolwire.core.values import Json, to_text
from toolwire.store.database import Database

_UNKNOWN = "state <> 'done' AND lease_until < ?"


class Unknown(msgspec.Struct):
    id: str
    at: float
    caller: str
    idempotency_key: str
    tool: str
    request_id: str


class Unknowns:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, limit: int = 1000) -> list[Unknown]:
        """The newest first."""
        with self._database.connection() as connection:
            sql = f"""SELECT attempt, created_at, caller, idempotency_key, tool, request_id FROM toolwire_claims
                      WHERE {_UNKNOWN} ORDER BY created_at DESC LIMIT ?"""
            return [Unknown(*row) for row in connection.query(sql, connection.now(), limit)]

    def settle(self, id: str, *, ran: bool, data: Json = None) -> None:
        """A resend then gets `data` as a replayed success or, if the write did not run, runs it."""
        if not isinstance(data, dict | list | None):
            raise ConfigError("The data of a result is a JSON object or array.")
        with self._database.transaction() as connection:
            now = connection.now()
            if ran:
                sql = (
                    f"UPDATE toolwire_claims SET state = 'done', outcome = ? WHERE attempt = ? AND {_UNKNOWN}"
                )
                found = connection.change(sql, to_text(Result(data={} if data is None else data)), id, now)
            else:
                found = connection.change(
                    f"DELETE FROM toolwire_claims WHERE attempt = ? AND {_UNKNOWN}", id, now
                )
        if not found:
            raise ConfigError(f"No unknown outcome has the id {id!r}. It may have been settled already.")
