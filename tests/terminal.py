"""`toolwire serve` with a terminal as its standard error."""

import os
import pty
import re
import select
import subprocess
from contextlib import contextmanager

from tests.support import TOOLWIRE


@contextmanager
def served_in_terminal(target, *arguments):
    """Gives what it printed, up to the line about the console."""
    reader, terminal = pty.openpty()
    command = [*TOOLWIRE, "serve", str(target), "--port", "0", *map(str, arguments)]
    process = subprocess.Popen(command, stderr=terminal)
    os.close(terminal)
    try:
        printed = b""
        while not re.search(rb"Console.*\n", printed):
            assert select.select([reader], [], [], 60)[0], printed
            printed += os.read(reader, 4096)
        yield printed.decode()
    finally:
        process.terminate()
        process.wait(20)
        os.close(reader)
