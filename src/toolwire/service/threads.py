"""Threads for blocking tools."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

_IDLE_SECONDS = 10.0


class ToolThreadPool:
    """The threads of one tool, so that a slow tool can only hold up itself.

    Unlike `ThreadPoolExecutor`, idle threads end and a hung one does not keep the process from exiting.
    """

    def __init__(self, name: str, limit: int) -> None:
        self._name = name
        self._limit = limit
        self._arrived = threading.Condition()
        self._waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._threads = 0
        self._idle = 0

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        """Cancelling the future succeeds only if the work has not begun, and then it never will."""
        job: Future[Any] = Future()
        with self._arrived:
            while self._waiting and self._waiting[0][0].cancelled():  # they pile up behind hung threads
                self._waiting.popleft()
            if len(self._waiting) >= self._idle and self._threads < self._limit:
                threading.Thread(target=self._serve, name=f"toolwire {self._name}", daemon=True).start()
                self._threads += 1
            self._waiting.append((job, work))
            self._arrived.notify()
        return job

    def _serve(self) -> None:
        while True:
            with self._arrived:
                self._idle += 1
                found = self._arrived.wait_for(lambda: self._waiting, _IDLE_SECONDS)
                self._idle -= 1
                if not found:
                    self._threads -= 1
                    return
                job, work = self._waiting.popleft()
            if job.set_running_or_notify_cancel():
                try:
                    job.set_result(work())
                except StopIteration as error:  # an asyncio future cannot carry this one
                    job.set_exception(RuntimeError(f"the tool raised {error!r}"))
                except BaseException as error:
                    job.set_exception(error)
            del job, work
