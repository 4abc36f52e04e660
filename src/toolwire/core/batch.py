"""The order in which a batch runs."""

import asyncio
from collections.abc import Callable

from toolwire.core import messages
from toolwire.core.call import Call, Request
from toolwire.core.chain import Chained, chained_inputs
from toolwire.core.errors import Failure, failure
from toolwire.core.result import Result

Start = Callable[[Call, Failure | None, Chained], "asyncio.Future[Result]"]
"""Starts a call with its chained inputs or, given a failure, reports it as refused."""

# After so many, quick calls finish and free their slots, and other callers get a turn.
_STARTS_PER_TURN = 16
_STILL_RUNNING = frozenset({"deadline", "in_progress", "connection_lost"})


def may_still_run(result: Result) -> bool:
    error = result.error
    return error is not None and error.reason in _STILL_RUNNING and error.executed == "unknown"


async def run_batch(request: Request, start: Start, is_read: Callable[[Call], bool]) -> list[Result]:
    """Reads run together; any other call waits for those before it and holds back those after it."""
    answers: list[asyncio.Future[Result]] = []
    awaited = 0
    blocked: Failure | None = None

    async def start_chained(call: Call, index: int) -> Result:
        return await start(call, None, await chained_inputs(call, answers[:index]))

    def begin(call: Call) -> asyncio.Future[Result]:
        if call.input_from and not blocked:
            return asyncio.create_task(start_chained(call, len(answers)))
        return start(call, blocked, None)

    try:
        for index, call in enumerate(request.calls):
            if blocked or request.parallel or is_read(call):
                answers.append(begin(call))
                if index % _STARTS_PER_TURN == _STARTS_PER_TURN - 1:
                    await asyncio.sleep(0)
                continue
            for answer in answers[awaited:]:
                await answer
            answers.append(begin(call))
            awaited = len(answers)
            if may_still_run(await answers[-1]):
                message = messages.text("call.earlier_item_running", index=index, tool=call.tool)
                blocked = failure("dependency_failed", message)
        return [await answer for answer in answers]
    except asyncio.CancelledError:
        for answer in answers:
            answer.cancel()
        raise
