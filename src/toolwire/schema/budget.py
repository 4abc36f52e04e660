"""The bound on the work that one value may cause."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

SECONDS = 1.0

_current = threading.local()


class Exhausted(Exception):
    """Checking one value took more than its share."""


@contextmanager
def bounded() -> Iterator[None]:
    """Counts this thread's CPU time, so a busy machine refuses nothing that an idle one accepts."""
    _current.until = time.thread_time() + SECONDS
    try:
        yield
    except RecursionError:
        raise Exhausted from None
    finally:
        del _current.until


def remaining() -> float:
    """Raises `Exhausted` when nothing is left."""
    left: float = _current.until - time.thread_time() if hasattr(_current, "until") else SECONDS
    if left <= 0:
        raise Exhausted
    return left


def exhaust() -> None:
    if hasattr(_current, "until"):
        _current.until = 0.0
