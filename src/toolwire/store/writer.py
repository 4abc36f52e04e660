"""The one thread that writes for a process, so that many calls share each commit."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Protocol

logger = logging.getLogger("toolwire")

_TURN_SECONDS = 0.1
_IDLE_SECONDS = 5.0


class WriterJob(Protocol):
    @property
    def is_pending(self) -> bool: ...

    def perform(self) -> None:
        """Do what is due. Called at least ten times a second while anything is pending."""


class Writer:
    """The thread exists only while there is work, so an unused store costs none."""

    def __init__(self) -> None:
        self.jobs: Sequence[WriterJob] = ()
        self._running = False
        self._next_wait = _TURN_SECONDS
        self._lock = threading.Lock()
        self._woken = threading.Event()

    def ensure_running(self) -> None:
        """Call it after adding work."""
        if not self._running:
            with self._lock:
                if not self._running:
                    threading.Thread(target=self._run, name="toolwire store", daemon=True).start()
                    self._running = True

    def wake(self) -> None:
        self.ensure_running()
        if not self._woken.is_set():
            self._woken.set()

    def turn_again_within(self, seconds: float) -> None:
        """For a job that expects work which will not wake the writer."""
        self._next_wait = seconds

    def _run(self) -> None:
        last_work = time.monotonic()
        while True:
            self._woken.wait(self._next_wait)
            self._next_wait = _TURN_SECONDS
            self._woken.clear()
            for job in self.jobs:
                if job.is_pending:
                    last_work = time.monotonic()
                    try:
                        job.perform()
                    except Exception:
                        logger.exception("Writing to the store failed")
            if time.monotonic() - last_work > _IDLE_SECONDS:
                with self._lock:
                    self._running = False  # first, so that work added from here on starts a new thread
                    if not any(job.is_pending for job in self.jobs):
                        return
                    self._running = True
