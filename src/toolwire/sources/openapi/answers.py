"""An HTTP answer as a tool's result, or as a failure that is honest about what may have run."""

import base64
import logging
import re
import time
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus

from toolwire.client.http import Answer, retry_after
from toolwire.core import messages
from toolwire.core.errors import Failure, failure
from toolwire.core.numbers import decode_with_decimals
from toolwire.core.result import Problem, Reply
from toolwire.core.stack_traces import without_stack_trace
from toolwire.core.values import Json, shorten, show_path, to_text
from toolwire.sources.openapi.plan import Plan, charset, essence, is_json, is_text
from toolwire.sources.redaction import Redactor
from toolwire.sources.source import Stated

logger = logging.getLogger("toolwire")

_REFUSALS = {400: "invalid_arguments", 422: "invalid_arguments", 401: "unauthenticated", 403: "forbidden"}
_REASONS = {status.value: status.name.lower() for status in HTTPStatus}
_MESSAGE_KEYS = (
    "detail",
    "message",
    "msg",
    "errmsg",
    "error_description",
    "error",
    "reason",
    "title",
    "status",
)
_LIST_KEYS = ("detail", "errors", "violations", "invalid-params", "invalid_params", "details")
_FIELD_KEYS = ("loc", "field", "param", "parameter", "property", "pointer", "name", "path")
_PAGE = re.compile(rb"\A<(script|meta|form)\b|<(!doctype html|html|head>)", re.IGNORECASE)
_MAX_PROBLEMS, _MAX_LENGTH = 20, 500


def is_web_page(answer: Answer) -> bool:
    start = answer.body[:1000].removeprefix(b"\xef\xbb\xbf").lstrip()
    is_labelled = "html" in essence(answer.headers.get("Content-Type", ""))
    return start.startswith(b"<") and (is_labelled or _PAGE.search(start) is not None)


def result_of(answer: Answer) -> Json:
    if not answer.body:
        return None
    media_type = essence(answer.headers.get("Content-Type", ""))
    kind = media_type.partition("/")[0]
    if kind not in ("image", "audio") and (text := _text(answer)) is not None:
        # Many APIs mislabel their JSON, but a text such as "007" or "1.10" must stay text.
        return _parsed(text) if is_json(media_type) or text.lstrip().startswith(("{", "[")) else text
    data, media_type = base64.b64encode(answer.body).decode(), media_type or "application/octet-stream"
    block: Json = {"type": kind, "data": data, "mimeType": media_type}
    if kind not in ("image", "audio"):
        block = {
            "type": "resource",
            "resource": {"uri": "urn:toolwire:answer", "mimeType": media_type, "blob": data},
        }
    return Reply({"mimeType": media_type, "size": len(answer.body)}, [block])


def _text(answer: Answer) -> str | None:
    """`None` for bytes that are not text in their charset: they are passed on whole, not mangled."""
    media_type = answer.headers.get("Content-Type", "")
    try:
        text = answer.body.decode(charset(media_type))
    except (ValueError, LookupError):
        return None
    is_labelled = is_json(media_type) or is_text(media_type)
    return text if is_labelled or ("\0" not in text and not text.startswith("%PDF")) else None


def _parsed(text: str) -> Json:
    try:
        return decode_with_decimals(text.encode())
    except (ValueError, RecursionError):
        return text


def failure_of(answer: Answer, plan: Plan, redactor: Redactor, stated: Stated) -> Failure:
    status, text = answer.status, _text(answer) or ""
    body = _parsed(text)
    if stated.envelope and (fields := stated.envelope.fields_of(body)) is not None:
        if stated.envelope.says_not_run(fields) and status not in (408, 429):
            return stated.envelope.failure_of(redactor.data(fields))
        body = fields | {"message": fields.get(stated.envelope.message) or fields.get("message")}
    message = messages.text("source.api_status", status=status)
    if status >= 500:
        logged = shorten(redactor.error(text), _MAX_LENGTH)
        logger.warning("The API answered HTTP %s to %s %r: %r", status, plan.method, plan.path, logged)
        reason = {503: "overloaded", 504: "deadline"}.get(status, "tool_crashed")
        # Only 503 says that the API turned the request away. After any other it may have acted, and a method
        # alone does not show that acting twice is harmless: some APIs send a text message on a GET.
        transient = stated.has_effect or status == 503
        return failure(reason, message, executed="unknown", transient=transient, retry_after=_pause(answer))
    if status < 400:
        message = messages.text("source.api_redirect", status=status)
        return failure("redirected", message, business=True, executed="unknown")

    def clean(words: str) -> str:
        return shorten(" ".join(without_stack_trace(redactor.error(words)).split()), _MAX_LENGTH)

    problems = [Problem(clean(field), clean(words)) for field, words in _problems(body, plan)[:_MAX_PROBLEMS]]
    said = [
        clean(_message(body)),
        *(f"{problem.field}: {problem.message}".removeprefix(": ") for problem in problems),
    ]
    said = [
        sentence
        for sentence in said
        if sentence and not any(other.endswith(f": {sentence}") for other in said)
    ]
    if said:
        message = messages.text("source.api_refusal", status=status, said="; ".join(dict.fromkeys(said)))
    if status == 408:
        return failure("deadline", message, executed="no")
    if status == 429:
        return failure("rate_limited", message, retry_after=_pause(answer))
    reason = _REFUSALS.get(status) or _REASONS.get(status, "refused")
    field = next((problem.field for problem in problems if problem.field), "")
    return failure(reason, message, business=status not in _REFUSALS, field=field, problems=problems)


def _pause(answer: Answer) -> float | None:
    date = parsedate_tz(answer.headers.get("Retry-After", ""))
    return (
        max(0.0, mktime_tz(date) - time.time()) if date and date[0] < 10_000 else retry_after(answer.headers)
    )


def _message(body: Json, depth: int = 3) -> str:
    """Only from the fields that hold a message: others may hold a stack trace. A web page holds none."""
    if isinstance(body, str):
        return "" if body.lstrip().startswith("<") else body
    if not isinstance(body, dict) or not depth:
        return ""
    return next(filter(None, (_message(body.get(key), depth - 1) for key in _MESSAGE_KEYS)), "")


def _problems(body: Json, plan: Plan) -> list[tuple[str, str]]:
    """Faulty arguments and what is wrong with each, from the usual shapes of an error."""
    if not isinstance(body, dict):
        return []
    listed = next((body[key] for key in _LIST_KEYS if isinstance(body.get(key), list | dict)), None)
    if isinstance(listed, list):
        return [(_field(entry, plan), _message(entry)) for entry in listed if _message(entry)]
    for candidate in (body, body.get("error"), listed):
        if (field := _field(candidate, plan)) and re.split(r"[.\[]", field)[0] in plan.slots:
            return [(field, _message(candidate))]
    return [
        (_argument([name], plan), words[0] if words and isinstance(words[0], str) else to_text(words))
        for name, words in (listed or body).items()
        if isinstance(words, list) and _argument([name], plan) in plan.slots
    ]


def _field(problem: Json, plan: Plan) -> str:
    where = next(filter(None, map(problem.get, _FIELD_KEYS)), None) if isinstance(problem, dict) else None
    if isinstance(where, str):
        where = where.split("/")[1:] if where.startswith(("/", "#/")) else [where]
    return _argument(where, plan) if isinstance(where, list) and where else ""


def _argument(steps: list[Json], plan: Plan) -> str:
    """The API's name for a field, as the tool's. FastAPI's begins with the place."""
    has_place = len(steps) > 1 and steps[0] in ("path", "query", "header", "cookie", "body")
    place, steps = (steps[0], steps[1:]) if has_place else (None, steps)
    if place == "body" and plan.body and plan.body.is_whole:
        steps = ["body", *steps]
    names = (
        name for name, slot in plan.slots.items() if slot.name == steps[0] and place in (None, slot.place)
    )
    return show_path((next(names, steps[0]), *steps[1:]))
