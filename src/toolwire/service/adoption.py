"""What a call without a stated key does when it finds an identical call whose answer has not been delivered.

If that call was abandoned, this one is its resend, and adopts it: it waits for the result and replays it. If that
call's caller is still waiting, this one is held for a moment, because some clients cancel just after they resend.
It runs once the other caller's process has shown that it is alive, since a caller that lost its server resends too.
"""

import time
from functools import partial

from toolwire.core.errors import failure
from toolwire.core.limits import Limits
from toolwire.core.result import Result
from toolwire.service.default_store import Targets
from toolwire.service.invocation import Invocation, State
from toolwire.service.replays import adopted_result_of, outcome_unknown
from toolwire.store import claim_rows
from toolwire.store.claim_rows import ExistingClaim, IdenticalCalls
from toolwire.store.claim_states import Claim, ClaimState
from toolwire.store.claims import Claims
from toolwire.store.database import Unavailable

HOLD_SECONDS = 0.25

_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 0.1


class Adoption:
    """The call's own claim is WAITING throughout, so that a resend under its key finds it."""

    def __init__(
        self, invocation: Invocation, claim: Claim, claims: Claims, limits: Limits, targets: Targets
    ) -> None:
        assert claim.waiter is not None
        self.adopted: ExistingClaim | None = None
        self._invocation = invocation
        self._claim = claim
        self._waiter = claim.waiter
        self._claims = claims
        self._limits = limits
        self._targets = targets
        self._pause = _FIRST_PAUSE

    async def wait_for_turn(self) -> Result | None:
        """The adopted call's result, or `None` once this call's claim is RUNNING. Raises `Failure`, `Unavailable`."""
        hold_until = time.monotonic() + HOLD_SECONDS
        found = first = await self._look()
        while True:
            if abandoned := self._first_abandoned(found):
                result = await self._adopt(abandoned)
                if result is not None:
                    return result
                if self.adopted is not None:
                    break
            else:
                await self._refuse_if_cancelled(found)
                rivals = self._still_waiting(first, found)
                hold_left = hold_until - time.monotonic()
                if not rivals or (hold_left <= 0 and all(_has_renewed(rival, first) for rival in rivals)):
                    break
                if hold_left <= 0:
                    await self._claims.expire_leases()
                await self._back_off(hold_left if hold_left > 0 else _LONGEST_PAUSE)
            found = await self._look()
        await self._start()
        return None

    def end(self, *, is_taken_over: bool) -> None:
        """Let go of the adopted claim: for good, if this call's own claim now stands for both."""
        if self.adopted is not None:
            self._claims.stop_waiting_for(self.adopted.id, self._waiter, is_delivered=is_taken_over)
            self.adopted = None

    async def _look(self) -> IdenticalCalls:
        lapse = self._limits.abandoned_claim_seconds
        found = await self._claims.read(
            partial(claim_rows.find_identical, claim=self._claim, lapse_seconds=lapse)
        )
        is_foreign = partial(self._targets.other_file, own=self._claim.target)
        return found._replace(claims=[claim for claim in found.claims if not is_foreign(claim.target)])

    def _first_abandoned(self, found: IdenticalCalls) -> ExistingClaim | None:
        """The oldest, but one that can still give a result comes before one that cannot."""
        abandoned = [
            claim for claim in found.claims if claim.is_abandoned and claim.state is not ClaimState.WAITING
        ]
        return min(abandoned, key=lambda claim: claim.state is ClaimState.UNKNOWN, default=None)

    async def _refuse_if_cancelled(self, found: IdenticalCalls) -> None:
        """A cancel can overtake its request. Running that request now would double its resend."""
        if any(claim.attempt == self._claim.attempt and claim.is_abandoned for claim in found.claims):
            await self._claims.write(partial(claim_rows.forget_cancellation, request=self._waiter))
            raise failure("deadline", "The caller gave up before the tool began.", executed="no")

    def _still_waiting(self, first: IdenticalCalls, found: IdenticalCalls) -> list[ExistingClaim]:
        """The calls of other requests that were there before this one, and whose callers have not given up."""
        earlier = {
            claim.id
            for claim in first.claims
            if claim.state is not ClaimState.WAITING or claim.attempt < self._claim.attempt
        }
        return [
            claim
            for claim in found.claims
            if claim.id in earlier and claim.waiter != self._waiter and not claim.is_abandoned
        ]

    async def _adopt(self, abandoned: ExistingClaim) -> Result | None:
        """Leaves `adopted` unset if another resend was first, or if the abandoned call turns out not to have run."""
        if abandoned.state is ClaimState.UNKNOWN:
            raise outcome_unknown(abandoned)
        self._invocation.move_to(State.ADOPTING)
        self.adopted = abandoned  # first, since a commit that is reported as failed may have happened
        adopt = partial(
            claim_rows.adopt, abandoned=abandoned, waiter=self._waiter, process=self._claims.process
        )
        ended = await self._wait_for_end(abandoned) if await self._claims.write(adopt) else None
        if ended is None:
            self.adopted = None
            self._invocation.move_to(State.CLAIMING)
            return None
        if ended.state is ClaimState.UNKNOWN:
            raise outcome_unknown(ended)
        if ended.state is ClaimState.FORWARDED:  # this call asks the upstream service again, in its place
            self.adopted = ended
            self._claim.upstream_store, self._claim.inherited_key = ended.outcome, ended.onward_key or ""
            return None
        return adopted_result_of(ended)

    async def _wait_for_end(self, adopted: ExistingClaim) -> ExistingClaim | None:
        while True:
            now = await self._claims.read(lambda db: claim_rows.find(db, adopted.id, db.now()))
            # A key that was freed may have been taken again since, by any call.
            if now is None or now.fingerprint != adopted.fingerprint or now.state is ClaimState.WAITING:
                return None
            if now.waiter is not None and (now.is_abandoned or now.waiter != self._waiter):
                raise failure("deadline", "The caller stopped waiting.")  # its cancel reached another replica
            if now.state is not ClaimState.RUNNING:
                return now
            if now.has_stale_lease:
                await self._claims.expire_leases()
            await self._back_off(_LONGEST_PAUSE)

    async def _start(self) -> None:
        if not await self._claims.write(partial(claim_rows.start, claim=self._claim)):
            raise Unavailable("this process was declared dead while it could not reach the store")
        self._claim.state = ClaimState.RUNNING

    async def _back_off(self, at_most: float) -> None:
        await self._invocation.pause(min(self._pause, at_most))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)


def _has_renewed(rival: ExistingClaim, first: IdenticalCalls) -> bool:
    """Whether the rival's process has renewed its lease since `first` was read, whatever a clock did before that."""
    seen_then = next(claim.waiter_seen_at for claim in first.claims if claim.id == rival.id)
    return rival.waiter_seen_at != seen_then and (rival.waiter_seen_at or 0) > first.read_at
