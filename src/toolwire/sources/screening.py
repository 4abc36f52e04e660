"""What every answer of an imported tool goes through, whatever its source."""

from typing import Any

import msgspec

from toolwire.core.context import Context
from toolwire.core.envelope import answer_object
from toolwire.core.errors import Failure, failure
from toolwire.core.result import Problem, Reply, Result
from toolwire.core.stack_traces import without_stack_trace
from toolwire.core.tool import Handler
from toolwire.core.values import Json, JsonObject
from toolwire.sources.plain_failures import plain_failure, without_traces
from toolwire.sources.redaction import Redactor
from toolwire.sources.source import Stated, stated


class ScreenedHandler:
    """Takes the gateway's credentials and the backend's stack traces out of answers, and finds plain failures."""

    def __init__(self, handler: Handler, redactor: Redactor, rules: Stated, *, finds_failures: bool) -> None:
        self._handler = handler
        self._redactor = redactor
        self._rules = rules
        self._finds_failures = finds_failures

    async def __call__(self, arguments: JsonObject, ctx: Context) -> Any:
        token = stated.set(self._rules)
        try:
            return self._answer(await self._handler(arguments, ctx))
        except Failure as fault:
            self._clean(fault)
            raise
        finally:
            stated.reset(token)

    def _answer(self, answer: Any) -> Any:
        try:
            if not isinstance(answer, Reply | Result):
                return self._data(answer)
            changes = {
                "data": self._data(answer.data),
                "content": list(map(self._redactor.block, answer.content)),
            }
        except RecursionError:
            raise failure("invalid_output", "The answer is nested too deeply.") from None
        if isinstance(answer, Result) and answer.success_message:
            changes["success_message"] = self._text(answer.success_message)
        return msgspec.structs.replace(answer, **changes)

    def _data(self, data: Json) -> Json:
        if self._finds_failures and (fault := plain_failure(answer_object(data))):
            raise fault
        data = self._redactor.data(data)
        return without_traces(data) if self._rules.envelope is None and isinstance(data, dict) else data

    def _clean(self, fault: Failure) -> None:
        """In place, so that the failure keeps its class."""
        detail, hide = fault.detail, self._redactor.error
        fault.detail = msgspec.structs.replace(
            detail,
            error_msg=self._text(detail.error_msg),
            error_field=hide(detail.error_field),
            reason=self._redactor.data(detail.reason),
            problems=tuple(
                Problem(hide(found.field), self._text(found.message)) for found in detail.problems
            ),
        )
        fault.args = (fault.detail.error_msg,)

    def _text(self, text: str) -> str:
        return without_stack_trace(self._redactor.error(text))
