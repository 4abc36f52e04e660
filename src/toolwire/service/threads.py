"""The threads on which a blocking tool runs."""

import asyncio
import functools
import os
import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from toolwire.core import messages
from toolwire.core.errors import failure

_IDLE_SECONDS = 10.0


class _Job(NamedTuple):
    caller: str
    work: Callable[[], Any]
    outcome: Future[Any]


class ToolThreadPool:
    """The threads of one tool, so that a slow tool can only hold up itself.

    One caller gets at most `limit` threads, and half as many again are there for the others. Callers that wait take
    turns. Unlike in `ThreadPoolExecutor`, idle threads end and a hung one does not keep the process from exiting.
    """

    def __init__(self, name: str, limit: int) -> None:
        self._name = name
        self._limit = limit
        self._process = 0

    async def run(self, work: Callable[[], Any], caller: str, seconds: float) -> Any:
        """The work's result. If no thread takes it within `seconds`, it never runs, and this raises `Failure`."""
        job = _Job(caller, work, Future())
        answer = asyncio.wrap_future(job.outcome)
        if self._submit(job):
            return await answer
        try:
            # This ends just before the deadline, so that the caller learns that nothing ran.
            await asyncio.wait([answer], timeout=max(0.9 * seconds, seconds - 0.05))
            if job.outcome.cancel():
                message = messages.text("call.threads_busy", tool=self._name, seconds=seconds)
                raise failure("deadline", message, executed="no")
            return await answer
        finally:
            answer.cancel()
            with self._changed:
                self._waiting.get(caller, {}).pop(job, None)

    def _submit(self, job: _Job) -> bool:
        """Returns whether it has a thread."""
        if self._process != os.getpid():
            self._begin_in_this_process()
        with self._changed:
            if has_thread := self._has_room_for(job.caller):
                self._start(job)
            else:
                self._waiting.setdefault(job.caller, {})[job] = None
        return has_thread

    def _begin_in_this_process(self) -> None:
        """At the first call, and again in a forked child, which has none of its parent's threads."""
        self._changed = threading.Condition()
        self._waiting: dict[str, dict[_Job, None]] = {}
        self._started: deque[_Job] = deque()
        self._running: Counter[str] = Counter()
        self._idle = 0
        self._process = os.getpid()

    def _has_room_for(self, caller: str) -> bool:
        return self._running[caller] < self._limit and self._running.total() < self._limit * 3 // 2

    def _start(self, job: _Job) -> None:
        if len(self._started) >= self._idle:
            threading.Thread(target=self._serve, name=f"toolwire {self._name}", daemon=True).start()
            self._idle += 1
        self._running[job.caller] += 1
        self._started.append(job)
        self._changed.notify()

    def _start_waiting(self) -> None:
        """Give a free place to the caller that has the fewest threads and, among equals, has waited longest."""
        self._waiting = {caller: jobs for caller, jobs in self._waiting.items() if jobs}
        caller = min(self._waiting, key=self._running.__getitem__, default=None)
        if caller is not None and self._has_room_for(caller):
            jobs = self._waiting[caller] = self._waiting.pop(caller)
            del jobs[job := next(iter(jobs))]
            self._start(job)

    def _serve(self) -> None:
        while True:
            with self._changed:
                found = self._changed.wait_for(lambda: self._started, _IDLE_SECONDS)
                self._idle -= 1
                if not found:
                    return
                job = self._started.popleft()
            settle = _perform(job)
            with self._changed:
                self._idle += 1
                self._running[job.caller] -= 1
                if not self._running[job.caller]:
                    del self._running[job.caller]
                if self._waiting:
                    self._start_waiting()
            settle()
            del job, settle


def _perform(job: _Job) -> Callable[[], None]:
    """Returns what hands the outcome over. That comes last, so that the caller's next call finds this thread free."""
    if not job.outcome.set_running_or_notify_cancel():
        return lambda: None
    try:
        return functools.partial(job.outcome.set_result, job.work())
    except StopIteration as error:  # an asyncio future cannot carry this one
        return functools.partial(job.outcome.set_exception, RuntimeError(f"the tool raised {error!r}"))
    except BaseException as error:
        return functools.partial(job.outcome.set_exception, error)
