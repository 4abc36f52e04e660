"""A server's process, started through the warden so that nothing of it outlives the gateway."""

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

_WARDEN = (sys.executable, "-I", "-S", str(Path(__file__).with_name("warden.py")))
_STOP_SECONDS = 5.0
"""Longer than all the warden's waits together."""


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
            warden = await asyncio.create_subprocess_exec(
                *_WARDEN,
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
    assert warden.stdin and warden.stdout and warden.stderr
    ending = asyncio.create_task(_ending(reports, warden.pid))
    try:
        lifeline.write(json.dumps({"command": [*command], "env": {**env}, "cwd": str(cwd)}).encode() + b"\n")
        yield Child(warden.stdin, warden.stdout, warden.stderr, ending)
    finally:
        try:
            warden.stdin.close()
            with suppress(OSError, RuntimeError):  # the warden has gone already
                lifeline.write_eof()
            await asyncio.wait([ending], timeout=_STOP_SECONDS)
        finally:
            lifeline.close()
        ending.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(warden.wait(), 1)


async def _ending(reports: asyncio.StreamReader, group: int) -> str:
    try:
        return (await reports.read()).decode()
    except OSError:
        return ""
    finally:
        # The warden does this itself, unless it was killed or stopped.
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
