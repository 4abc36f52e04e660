"""At most one execution per caller and idempotency key."""

import contextlib

from toolwire.core.errors import Failure, Resumable, failure
from toolwire.core.family import Family
from toolwire.core.result import Result
from toolwire.core.values import canonical, decode, digest, to_text
from toolwire.service.flight import Flight
from toolwire.service.served import Served
from toolwire.store.claims import Claim
from toolwire.store.database import Unavailable
from toolwire.store.store import Store

# These are the tool's last word, though nobody knows what it had done by then.
_FINAL = frozenset({"tool_crashed", "invalid_output"})


async def take_claim(flight: Flight, family: Family[Served], store: Store) -> Result | None:
    """`None` if this call is to run, or the result to replay. Raises `Failure` if it is neither."""
    if flight.request.store_id not in (None, store.id):
        message = "An earlier attempt may have run, and this service has another store now. Check before repeating it."
        raise failure("outcome_unknown", message)
    key = flight.call.idempotency_key or ""
    claim = Claim(
        store.id, flight.caller.name, key, _fingerprint(flight, family.id), family.id, flight.request_id
    )
    flight.watch(family.stable)
    earlier = await store.claims.take(claim)
    if earlier is None:
        flight.claim = claim
        return None
    if isinstance(earlier, Unavailable):
        raise failure("store_unavailable", "Not run: the service cannot write to its store.", retry_after=1.0)
    if earlier.result is not None:
        earlier.result.replayed = True
        return earlier.result
    if earlier.state == "different":
        raise failure(
            "key_reused", "This idempotency key belongs to another call. Use a new key for a new call."
        )
    if earlier.state == "running":
        raise failure(
            "in_progress", "This call is still running. Send it again for its result.", retry_after=0.2
        )
    message = f"This call began and its outcome is unknown. An operator can settle it under the id {earlier.attempt}."
    raise failure("outcome_unknown", message)


def judged(flight: Flight, fault: Failure) -> Failure:
    """A failure, given what is known of a write that was forwarded, now or by an earlier attempt."""
    claim = flight.claim
    if claim is not None and isinstance(fault, Resumable):
        claim.upstream_store = fault.upstream_store
    elif claim is not None and claim.upstream_store:
        fault = fault.after_doubt()
    is_keyed = bool(claim.upstream_store if claim else flight.call.idempotency_key)
    return fault.judged(flight.family.effect if flight.family else "write", is_keyed=is_keyed)


async def end_claim(claim: Claim, result: Result, store: Store) -> None:
    error = result.error
    if error is None or error.executed == "yes" or error.reason in _FINAL or error.error_type == "business":
        await store.claims.end(claim, "free" if error and error.executed == "no" else "done", to_text(result))
    elif claim.upstream_store:
        await store.claims.end(claim, "open", claim.upstream_store)
    else:
        await store.claims.end(claim, "free" if error.executed == "no" else "unknown")


def _fingerprint(flight: Flight, tool_id: str) -> str:
    """Part of the store's format: claims written by one release are compared by the next."""
    call, arguments = flight.call, flight.call.arguments
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError, RecursionError):
            arguments = decode(canonical(decode(arguments)))
    return digest((tool_id, call.version, flight.request.context, call.input_from or None, arguments))
