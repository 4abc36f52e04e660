"""Reading what a user types while the event loop goes on."""

import asyncio
import os
import sys
import threading
from concurrent.futures import Future

from toolwire.cli.output import say


async def read_line(prompt: str) -> str | None:
    """`None` at the end of input."""
    say(prompt, end="")
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()
    # A daemon, and unbuffered, so that Ctrl-C can end the process while it waits.
    threading.Thread(target=lambda: line.set_result(_next_line()), daemon=True).start()
    typed = await asyncio.wrap_future(line)
    if not typed or not sys.stdin.isatty():
        say("")
    return typed.decode(sys.stdin.encoding, errors="replace").strip() if typed else None


def _next_line() -> bytes:
    with os.fdopen(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as source:
        return source.readline()
