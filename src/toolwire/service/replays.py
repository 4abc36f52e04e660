"""What a resend is told from another attempt's claim."""

import msgspec

from toolwire.core import messages
from toolwire.core.errors import Failure, failure
from toolwire.core.result import Result
from toolwire.core.values import decode
from toolwire.store.claim_rows import ExistingClaim


def replay_of(claim: ExistingClaim) -> Result:
    stored = decode(claim.outcome)
    # Format 1 holds whatever a tool gave its ToolError, such as None or a number.
    if error := stored["error"]:
        error |= {"reason": str(error["reason"]), "error_field": str(error["error_field"] or "")}
        error["retryable"] = False
    return msgspec.convert(stored | {"replayed": True}, Result)


def adopted_result_of(claim: ExistingClaim) -> Result:
    """A caller without a key does not know that it resent, so the replay says so in words that a model reads."""
    result = replay_of(claim)
    said = result.success_message if result.error is None else result.message
    # A result that is adopted a second time already has the sentence.
    if messages.text("claim.adopted", message="").strip() not in said:
        said = messages.text("claim.adopted", message=said).lstrip()
    if result.error is None:
        result.success_message = said
    else:
        result.error = msgspec.structs.replace(result.error, error_msg=said)
    return result


def outcome_unknown(claim: ExistingClaim) -> Failure:
    return failure("outcome_unknown", messages.text("claim.unknown", id=claim.attempt))
