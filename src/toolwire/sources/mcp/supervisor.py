"""A program that runs one server, and ends it with all its descendants when the gateway lets go.

It leads a new process group, and holds a socket that the kernel closes however the gateway dies. The socket
brings the command, so that the supervisor does not look like the server in a process list, and takes back how the
server ended. It runs without site-packages: import only the standard library here.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

_EOF_SECONDS = 1.0
_TERM_SECONDS = 1.5
_PR_SET_CHILD_SUBREAPER = 36


class _ProcessTree:
    """The server, and the orphans that it leaves to us."""

    def __init__(self, server: int) -> None:
        self._server = server
        self.status: int | None = None

    def reap(self) -> bool:
        """Returns whether any child is still running."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._server:
                    self.status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def wait(self, seconds: float, sending: int | None = None) -> None:
        deadline, told = time.monotonic() + seconds, set[int]()
        while self.reap() and time.monotonic() < deadline:
            if sending is not None:
                for child in _children() - told:
                    told.add(child)
                    with suppress(OSError):
                        if sending == signal.SIGKILL or os.getpgid(child) != os.getpid():
                            os.kill(child, sending)
            time.sleep(0.01)


def _children() -> set[int]:
    """On Linux these include descendants that left the group, once their parents are gone."""
    with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as listed:  # noqa: PTH123
        return set(map(int, listed.read().split()))
    return set()


def _report(lifeline: int, text: str) -> None:
    with suppress(OSError):
        os.write(lifeline, text.encode(errors="replace"))


def _wait_for_end(lifeline: int, signals: int, processes: _ProcessTree) -> None:
    """Until the server exits, the gateway lets go, or someone asks the supervisor to stop."""
    sources = select.poll()
    sources.register(lifeline, select.POLLIN)
    sources.register(signals, select.POLLIN)
    while processes.reap() and processes.status is None:
        if lifeline in dict(sources.poll()):
            return processes.wait(_EOF_SECONDS)  # its input has ended, which is how MCP asks a server to stop
        if set(os.read(signals, 256)) != {signal.SIGCHLD}:
            return None
    return None


def main(lifeline: int) -> None:
    with os.fdopen(lifeline, "rb", closefd=False) as orders:
        order = json.loads(orders.readline() or sys.exit())
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # unlike ignoring, a handler is not inherited
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        server = subprocess.Popen(order["command"], env=order["env"], cwd=order["cwd"])
    except (OSError, ValueError) as error:
        return _report(
            lifeline, f"could not be started: {_why_not(error, order['command'][0], order['cwd'])}"
        )
    os.close(0)  # only the server may keep its pipes open
    os.close(1)

    processes = _ProcessTree(server.pid)
    _wait_for_end(lifeline, signals, processes)
    if (status := processes.status) is not None:
        _report(
            lifeline, f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        )
    os.killpg(0, signal.SIGTERM)
    processes.wait(_TERM_SECONDS, signal.SIGTERM)
    processes.wait(_EOF_SECONDS, signal.SIGKILL)
    return os.killpg(0, signal.SIGKILL)


def _why_not(error: Exception, program: str, folder: str) -> str:
    if isinstance(error, OSError) and error.filename == folder:
        return f"its folder {folder} cannot be entered ({error.strerror})"
    if isinstance(error, FileNotFoundError):
        return f"the command {program!r} was not found"
    return f"the command {program!r} cannot be run ({getattr(error, 'strerror', error)})"


if __name__ == "__main__":
    main(int(sys.argv[1]))
