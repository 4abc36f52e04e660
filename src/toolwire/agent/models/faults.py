"""Why a reply is not whole, in words that say what to do."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from toolwire.agent.model import ModelError
from toolwire.agent.models.endpoint import Endpoint
from toolwire.core.values import Json, shorten, to_text
from toolwire.wire.providers.formats import WHOLE_ENDINGS

_TOO_LONG = "The conversation is too long for the model's context. Start a new one."
_CUT_OFF = "The model's reply was cut off by its length limit. Raise max_tokens, or ask for less."
_FILTERED = "The model's reply was stopped by the provider's content filter."
_STOPS = {
    "length": _CUT_OFF,
    "max_tokens": _CUT_OFF,
    "model_context_window_exceeded": _TOO_LONG,
    "content_filter": _FILTERED,
    "sensitive": _FILTERED,
    "refusal": _FILTERED,
}
_SAYS_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|(prompt|input) is too long|range of input length|input token count"
    r"|prompt exceeds max|超长",
    re.IGNORECASE,
)
_SAYS_WRONG_KEY = re.compile(r"(valid|incorrect)[ _]api[ _]key|api[ _]key.{0,20}valid", re.IGNORECASE)


def check_finish(reason: str | None) -> None:
    if not reason:
        raise ModelError("The model's stream ended before its reply was finished.")
    if reason.lower() not in WHOLE_ENDINGS:
        unknown = f"The model's reply ended early, for the reason {shorten(reason, 60)!r}."
        raise ModelError(_STOPS.get(reason.lower(), unknown))


def is_too_long(body: Json) -> bool:
    return bool(_SAYS_TOO_LONG.search(str(body)))


class Reported(Exception):
    """An error that a server sent under HTTP 200, in a form that the SDK lets through."""

    def __init__(self, body: Json) -> None:
        self.body = body


@contextmanager
def translated(sdk: ModuleType, endpoint: Endpoint, server: str) -> Iterator[None]:
    """Causes are not chained: a provider's error may quote the key, and a traceback would print it."""
    import httpx2

    try:
        yield
    except (sdk.APITimeoutError, httpx2.TimeoutException):
        raise ModelError(f"The model at {server} did not answer in time.") from None
    except (sdk.APIConnectionError, httpx2.RequestError) as error:
        if isinstance(error.__cause__, httpx2.ConnectError):
            why = _quoted(str(error.__cause__), endpoint)
            raise ModelError(
                f"The model at {server} cannot be reached. Check the base URL. ({why})"
            ) from None
        raise ModelError(f"The connection to {server} broke before the reply was finished.") from None
    except (sdk.APIError, Reported) as error:
        raise ModelError(_refusal(getattr(error, "status_code", 200), error.body, endpoint, server)) from None
    except UnicodeEncodeError:
        raise ModelError("The conversation holds text that is not valid Unicode.") from None
    except (ValueError, RecursionError) as error:
        why = _quoted(str(error), endpoint)
        raise ModelError(
            f"The answer of {server} is not a model's reply. Check the base URL. ({why})"
        ) from None


def _refusal(status: int, body: Json, endpoint: Endpoint, server: str) -> str:
    # Nothing is quoted here, since providers echo a wrong key in part.
    if status == 401 or _SAYS_WRONG_KEY.search(str(body)):
        problem = "refused the API key" if endpoint.key else "needs an API key"
        return f"{server} {problem}. {endpoint.key_advice}"
    if status == 429:
        summary = f"The rate limit or quota of {server} is used up. Try again later."
    elif status == 413 or is_too_long(body):
        summary = _TOO_LONG
    elif status == 404:
        summary = f"{server} has no model {endpoint.name!r}. Check the name and the base URL."
    elif status == 200:
        summary = f"{server} reported an error in place of a whole reply."
    else:
        summary = f"{server} answered the request for {endpoint.name!r} with HTTP {status}."
    said = _quoted(_message(body), endpoint)
    return f"{summary} It said: {said}" if said else summary


def _message(body: Json) -> str:
    if isinstance(body, list) and body:
        return _message(body[0])
    if isinstance(body, dict):
        inner = next(filter(None, map(body.get, ("error", "message", "detail", "msg"))), None)
        return _message(inner) if inner else to_text(body)
    return str(body or "")


def _quoted(text: str, endpoint: Endpoint) -> str:
    """One short line without the key, and without control characters for a terminal to obey."""
    if key := re.escape(endpoint.key):
        # A placeholder such as "x" is also a part of ordinary words.
        text = re.sub(key if len(endpoint.key) >= 6 else rf"(?<!\w){key}(?!\w)", "[key]", text)
    return shorten("".join(filter(str.isprintable, " ".join(text.split()))), 240)
