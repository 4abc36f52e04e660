"""A server's process, started through the supervisor so that nothing of it outlives the gateway."""

import asyncio
import json
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
_STOP_SECONDS = 5.0
"""Longer than all the supervisor's waits together."""


class Child(NamedTuple):
    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    ending: asyncio.Task[str]
    """Done once the processes are gone: how the server ended, or nothing if it had to be stopped."""


@asynccontextmanager
async def spawn(command: Sequence[str], env: Mapping[str, str], cwd: Path) -> AsyncIterator[Child]:
    ours, theirs = socket.socketpair()
    with theirs:
        reports, lifeline = await asyncio.open_connection(sock=ours)
        try:
            supervisor = await asyncio.create_subprocess_exec(
                *_SUPERVISOR,
                str(theirs.fileno()),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except BaseException:
            lifeline.close()
            raise
    assert supervisor.stdin and supervisor.stdout and supervisor.stderr
    ending = asyncio.create_task(_ending(reports, supervisor.pid))
    try:
        lifeline.write(json.dumps({"command": [*command], "env": {**env}, "cwd": str(cwd)}).encode() + b"\n")
        yield Child(supervisor.stdin, supervisor.stdout, supervisor.stderr, ending)
    finally:
        try:
            supervisor.stdin.close()
            with suppress(OSError, RuntimeError):  # the supervisor has gone already
                lifeline.write_eof()
            await asyncio.wait([ending], timeout=_STOP_SECONDS)
        finally:
            lifeline.close()
        ending.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(supervisor.wait(), 1)


async def _ending(reports: asyncio.StreamReader, group: int) -> str:
    try:
        return (await reports.read()).decode()
    except OSError:
        return ""
    finally:
        # The supervisor does this itself, unless it was killed or stopped.
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
