"""Taking standard input and output for a protocol, before any tool's code can touch them."""

import io
import os
import sys
from typing import BinaryIO, NamedTuple


class Streams(NamedTuple):
    input: BinaryIO
    output: BinaryIO


def claim_stdio() -> Streams:
    """From now on, whatever prints reaches standard error, and whatever reads finds the end of input.

    The descriptors themselves move, so this holds for C libraries and child processes too.
    """
    streams = Streams(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.flush()  # what was printed earlier, and is still buffered, goes to standard error too
    sys.stdout = sys.stderr
    return streams
