"""Claims on idempotency keys. The table's primary key is what makes a write run at most once.

A claim is `running` under a lease, and then `done` with its outcome. One whose lease has lapsed has an
unknown outcome. An `open` one was forwarded to a service that keeps claims too, and may be asked about again.
"""

import asyncio
import functools
import logging
import time
from collections import defaultdict, deque
from typing import Any, Literal, NamedTuple

import msgspec

from toolwire.core.call import ordered_id
from toolwire.core.limits import Limits
from toolwire.core.result import Result
from toolwire.core.values import digest, storable
from toolwire.store.database import Connection, Database, Unavailable, change_rows
from toolwire.store.writer import Writer

logger = logging.getLogger("toolwire")

_INSERT = """
    INSERT INTO toolwire_claims
    (id, caller, idempotency_key, fingerprint, tool, request_id, attempt, state, created_at, lease_until, expires_at)
    VALUES {rows} ON CONFLICT DO NOTHING
"""
_UPDATE = """
    UPDATE toolwire_claims SET state = column3, outcome = column4, lease_until = column5, expires_at = column6
    FROM (VALUES {rows}) AS new WHERE id = column1 AND attempt = column2 AND state = 'running'
"""
_RETRY_SECONDS = 0.5
_LONGEST_PLAIN_KEY = 64
_GATHER_SECONDS = 0.002


class Claim:
    """One attempt at one key."""

    __slots__ = ("attempt", "id", "renewed", "row", "store_id", "upstream_store")

    def __init__(
        self, store_id: str, caller: str, key: str, fingerprint: str, tool: str, request_id: str
    ) -> None:
        self.store_id = store_id
        self.id = _claim_id(caller, key)
        self.attempt = ordered_id()
        self.row = (
            self.id,
            storable(caller),
            storable(key),
            fingerprint,
            tool,
            storable(request_id),
            self.attempt,
        )
        self.renewed = time.monotonic()
        self.upstream_store = ""
        """What the attempt that left the claim open wanted the next to know."""

    @property
    def onward_key(self) -> str:
        return digest((self.store_id, self.id))


class Earlier(NamedTuple):
    """What holds the key instead."""

    state: Literal["running", "done", "unknown", "different"]
    result: Result | None = None
    attempt: str = ""
    """The id by which an operator settles it."""


class _Ending(NamedTuple):
    claim: Claim
    state: Literal["done", "open", "unknown", "free"]
    outcome: str
    written: "asyncio.Future[None] | None"
    is_in_doubt: bool = False
    """The claim's own commit may still be on its way."""


class Claims:
    """Its futures are for any event loop; all statements run on the writer's thread."""

    def __init__(self, database: Database, writer: Writer, limits: Limits) -> None:
        self._database = database
        self._writer = writer
        self._limits = limits
        self._wanted: deque[tuple[Claim, asyncio.Future[Earlier | Unavailable | None]]] = deque()
        self._endings: deque[_Ending] = deque()
        self._held: set[Claim] = set()
        self._failed_at = self._gather_until = 0.0

    def take(self, claim: Claim) -> "asyncio.Future[Earlier | Unavailable | None]":
        """`None` once the claim is ours, and on disk. Whoever gets that must `end` it."""
        answer: asyncio.Future[Earlier | Unavailable | None] = asyncio.get_running_loop().create_future()
        self._wanted.append((claim, answer))
        self._writer.wake()
        return answer

    def end(
        self, claim: Claim, state: Literal["done", "open", "unknown", "free"], outcome: str = ""
    ) -> "asyncio.Future[None]":
        """Resolves after the first try at writing. If that failed, tries go on in the background."""
        written: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._endings.append(_Ending(claim, state, outcome, written))
        self._writer.wake()
        return written

    @property
    def is_pending(self) -> bool:
        return bool(self._wanted or self._endings or self._held)

    def perform(self) -> None:
        now = time.monotonic()
        # A commit costs as much as a dozen claims, so under load more are let in.
        if now < self._gather_until:
            time.sleep(self._gather_until - now)
        fresh = self._wanted or (self._endings and self._endings[-1].written)
        if not fresh and now - self._failed_at < _RETRY_SECONDS:
            return
        wanted = [self._wanted.popleft() for _ in range(len(self._wanted))]
        endings = [self._endings.popleft() for _ in range(len(self._endings))]
        ending = {one.claim for one in endings}
        due = now - self._limits.lease_seconds / 5
        stale = [claim for claim in self._held if claim.renewed < due and claim not in ending]
        if not (wanted or endings or stale):
            return
        claims = [claim for claim, _ in wanted]
        answers: list[tuple[asyncio.Future[Any], object]] = [
            (one.written, None) for one in endings if one.written
        ]
        try:
            earlier = self._commit(claims, endings, stale)
        except Exception as error:
            self._postpone(claims, endings, error)
            answers += [(answer, Unavailable(str(error))) for _, answer in wanted]
        else:
            self._failed_at = 0.0
            self._held -= ending
            self._held.update(claim for claim in claims if claim not in earlier)
            for claim in stale:
                claim.renewed = now
            answers += [(answer, earlier.get(claim)) for claim, answer in wanted]
        if len(wanted) + len(endings) > 1:  # a lone caller is never kept waiting
            self._gather_until = time.monotonic() + _GATHER_SECONDS
        self._answer(answers, {answer: claim for claim, answer in wanted})

    def _commit(
        self, claims: list[Claim], endings: list[_Ending], stale: list[Claim]
    ) -> dict[Claim, Earlier]:
        limits = self._limits
        with self._database.transaction() as connection:
            now = connection.now()
            leased, kept = now + limits.lease_seconds, now + limits.unknown_claim_seconds
            # New claims come first and in order, so that two replicas never wait for each other.
            # Inserting one that is in doubt waits for its first commit, which could otherwise land after its end.
            inserted = claims + [one.claim for one in endings if one.is_in_doubt]
            rows = sorted((*claim.row, "running", now, leased, kept) for claim in inserted)
            all_won = change_rows(connection, _INSERT, rows) == len(rows)
            updates = [(claim.id, claim.attempt, "running", "", leased, kept) for claim in stale]
            for claim, state, outcome, *_ in endings:
                if state == "free":
                    sql = "DELETE FROM toolwire_claims WHERE id = ? AND attempt = ? AND state = 'running'"
                    connection.change(sql, claim.id, claim.attempt)
                else:
                    until = now + limits.claim_seconds if state == "done" else kept
                    # An unknown one runs on with no lease, so that a late result can land.
                    stored = "running" if state == "unknown" else state
                    updates.append((claim.id, claim.attempt, stored, outcome, 0.0, until))
            change_rows(connection, _UPDATE, updates)
            if all_won:
                return {}
            found = {claim: _look_up(connection, claim, now, leased) for claim in claims}
            return {claim: earlier for claim, earlier in found.items() if earlier is not None}

    def _postpone(self, claims: list[Claim], endings: list[_Ending], error: Exception) -> None:
        if not self._failed_at:
            logger.error(
                "The store %s cannot be written; keyed writes are refused: %s", self._database.name, error
            )
        self._failed_at = time.monotonic()
        self._endings.extendleft(one._replace(written=None) for one in endings)
        if self._database.may_commit_unseen:
            self._endings.extendleft(_unused(claim)._replace(is_in_doubt=True) for claim in claims)

    def _answer(
        self, answers: list[tuple["asyncio.Future[Any]", object]], claims: dict["asyncio.Future[Any]", Claim]
    ) -> None:
        def abandon(batch: list[tuple[asyncio.Future[Any], object]]) -> None:
            self._endings.extend(
                _unused(claims[one]) for one, value in batch if value is None and one in claims
            )

        def deliver(batch: list[tuple[asyncio.Future[Any], object]]) -> None:
            for future, value in batch:
                if future.cancelled():
                    abandon([(future, value)])
                else:
                    future.set_result(value)

        by_loop = defaultdict(list)
        for future, value in answers:
            by_loop[future.get_loop()].append((future, value))
        for loop, batch in by_loop.items():
            try:
                loop.call_soon_threadsafe(deliver, batch)
            except RuntimeError:  # the loop has ended
                abandon(batch)


def _claim_id(caller: str, key: str) -> str:
    """Part of the store's format. A key stays readable in it, so that keys which grow share the index's last page."""
    is_plain = len(key) <= _LONGEST_PLAIN_KEY and key.isascii() and key.isprintable()
    return f"{_caller_mark(caller)}:{key}" if is_plain else digest((caller, key))


@functools.lru_cache(maxsize=1024)
def _caller_mark(caller: str) -> str:
    return digest(caller)[:20]


def _unused(claim: Claim) -> _Ending:
    """Puts the key back as this attempt found it."""
    return _Ending(claim, "open" if claim.upstream_store else "free", claim.upstream_store, None)


def _look_up(connection: Connection, claim: Claim, now: float, leased: float) -> Earlier | None:
    sql = "SELECT attempt, fingerprint, state, outcome, lease_until FROM toolwire_claims WHERE id = ?"
    for attempt, fingerprint, state, outcome, lease_until in connection.query(sql, claim.id):
        if attempt == claim.attempt:
            return None
        if fingerprint != claim.row[3]:
            return Earlier("different")
        if state == "done":
            return Earlier("done", msgspec.json.decode(outcome, type=Result))
        if state == "running" and lease_until < now:
            return Earlier("unknown", attempt=attempt)
        sql = """UPDATE toolwire_claims SET attempt = ?, state = 'running', lease_until = ?
                 WHERE id = ? AND state = 'open'"""
        if state == "open" and connection.change(sql, claim.attempt, leased, claim.id):
            claim.upstream_store = outcome
            return None
    return Earlier("running")
