"""Trying a call. It takes the same pipeline as any other, under the operator's own authority."""

from toolwire.core.call import Call, Request, new_id
from toolwire.core.errors import Failure
from toolwire.core.result import Result
from toolwire.server.console.fields import arguments_from, fields_of
from toolwire.server.console.threads import off_loop
from toolwire.server.console.tools import find
from toolwire.server.console.visit import Page, Refusal, Visit


def show(visit: Visit) -> Page:
    return _page(visit, new_id())


async def submit(visit: Visit) -> Page:
    """The key was made with the form, so a second click or a reload is replayed and not run."""
    family, tool = find(visit)
    key, service = visit.form.get("key", ""), visit.service
    if not (len(key) == 32 and key.isascii() and key.isalnum()):
        raise Refusal(400, "This form did not come from the console")
    is_raw = visit.form.get("mode") == "json"
    arguments = visit.form.get("json", "{}") if is_raw else arguments_from(fields_of(tool), visit.form)
    call = Call(family.id, arguments, tool.version, idempotency_key=key)
    request = Request([call], f"console-{key[:12]}", store_id=visit.form.get("store"))
    try:
        [result] = await service.pipeline.invoke(request.private_copy(service.limits), visit.caller)
    except Failure as refusal:
        result = refusal.result(family.id)
    await off_loop(visit.store.calls.flush)  # so that the link to its trace finds it
    # While the call may be under way, the next click must ask for its result and not start another.
    is_open = result.error is not None and result.error.retryable and result.error.executed == "unknown"
    return await off_loop(_page, visit, key if is_open else new_id(), result, request.session_id)


def _page(visit: Visit, key: str, result: Result | None = None, trace_id: str = "") -> Page:
    family, tool = find(visit)
    values = {
        "family": family,
        "tool": tool,
        "fields": fields_of(tool),
        "key": key,
        "result": result,
        "trace_id": trace_id,
    }
    return Page("tool_try", values)
