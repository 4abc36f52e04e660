"""Several processes behind one socket.

uvicorn's supervisor is not used: when it is killed, its workers go on serving and keep the port.
"""

import contextlib
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from toolwire.core.errors import ConfigError

logger = logging.getLogger("toolwire")

Work = Callable[[Callable[[str], None]], None]
"""Serves until SIGTERM, and calls its argument with a description once it is ready. It must pickle."""

_TICK_SECONDS = 0.2
_RESTART_SECONDS = 1.0
_START_SECONDS = 60.0
# Spawned, because a fork would copy the connections and threads of the user's own modules.
_processes = multiprocessing.get_context("spawn")


def run_workers(count: int, work: Work, announce: Callable[[str], None]) -> None:
    """Until SIGTERM or SIGINT. A worker that dies is replaced.

    Raises `ConfigError` if a worker cannot start at first, or if none is left and none can start. The port then
    closes, so that callers are refused instead of left waiting.
    """
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.append(number))
    workers = dict(_start(work) for _ in range(count))
    try:
        descriptions = [_await_ready(report, signals) for report in workers.values()]
        if not signals:
            announce(descriptions[0])
        _keep_replacing(workers, work, signals)
    finally:
        for worker in workers:
            worker.terminate()
        while alive := [worker for worker in workers if worker.is_alive()]:
            wait([worker.sentinel for worker in alive], _TICK_SECONDS)
            for worker in alive if signal.SIGINT in signals[1:] else ():
                worker.kill()


def _keep_replacing(workers: dict[BaseProcess, Connection], work: Work, signals: list[int]) -> None:
    serving, served_at = set(workers), time.monotonic()
    while not signals:
        wait([worker.sentinel for worker in workers], _TICK_SECONDS)
        for worker, report in list(workers.items()):
            if worker not in serving and report.poll():
                with contextlib.suppress(ConfigError):
                    _await_ready(report, signals)
                    serving.add(worker)
            if not worker.is_alive() and not signals:
                logger.error("Worker %d ended with status %d, and is replaced.", worker.pid, worker.exitcode)
                if not serving:
                    raise ConfigError("No worker is left, and none can start. The log has the cause.")
                serving.discard(worker)
                workers.pop(worker).close()
                time.sleep(_RESTART_SECONDS / (len(workers) + 1))
                workers.update([_start(work)])
        served_at = time.monotonic() if serving else served_at
        if time.monotonic() - served_at > _START_SECONDS:
            raise ConfigError(f"No worker is left, and none has started within {_START_SECONDS:g} s.")


def _start(work: Work) -> tuple[BaseProcess, Connection]:
    ours, theirs = _processes.Pipe(duplex=False)
    worker = _processes.Process(target=_run_worker, args=(work, theirs))
    with theirs:
        worker.start()
    return worker, ours


def _await_ready(report: Connection, signals: list[int]) -> str:
    while not signals:
        if report.poll(_TICK_SECONDS):
            try:
                answer: str | ConfigError = report.recv()
            except EOFError:
                answer = ConfigError("A worker ended before it was ready.")
            if isinstance(answer, ConfigError):
                raise answer
            return answer
    return ""


def _run_worker(work: Work, report: Connection) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=end_with_parent, name="toolwire parent", daemon=True).start()
    try:
        work(report.send)
    except ConfigError as error:
        logger.error("A worker cannot start: %s", error)
        with contextlib.suppress(OSError):
            report.send(error)
        raise SystemExit(2) from None
