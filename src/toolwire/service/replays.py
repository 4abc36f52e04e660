"""What a resend is told from another attempt's claim."""

import msgspec

from toolwire.core.errors import Failure, failure
from toolwire.core.result import Result
from toolwire.core.values import decode
from toolwire.store.claim_rows import ExistingClaim

_ADOPTED = (
    "This is the result of an identical earlier call whose answer was not received. It was not run again."
)


def replay_of(claim: ExistingClaim) -> Result:
    stored = decode(claim.outcome)
    if error := stored[
        "error"
    ]:  # format 1 holds whatever a tool gave its ToolError, such as None or a number
        error |= {"reason": str(error["reason"]), "error_field": str(error["error_field"] or "")}
        error["retryable"] = False
    return msgspec.convert(stored | {"replayed": True}, Result)


def adopted_result_of(claim: ExistingClaim) -> Result:
    """A caller without a key does not know that it resent, so the replay says so in words that a model reads."""
    result = replay_of(claim)
    if _ADOPTED in result.message:
        return result
    if result.error is None:
        result.success_message = f"{result.success_message} {_ADOPTED}".lstrip()
    else:
        result.error = msgspec.structs.replace(result.error, error_msg=f"{result.message} {_ADOPTED}")
    return result


def outcome_unknown(claim: ExistingClaim) -> Failure:
    message = "This call began earlier, and its outcome is unknown. It was not run again."
    return failure("outcome_unknown", f"{message} An operator can settle it under the id {claim.attempt}.")
