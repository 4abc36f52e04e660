"""Print figures, and the machine and versions they belong to."""

import os
import platform
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil
from rich import box
from rich.console import Console
from rich.table import Table

PACKAGES = ("toolwire", "mcp", "fastmcp", "uvicorn", "uvloop", "httptools", "aiohttp")


def print_environment() -> None:
    memory_gib = psutil.virtual_memory().total / 2**30
    print(f"{_processor()}, {os.cpu_count()} logical cores, {memory_gib:.0f} GiB, {platform.system()}")
    versions = ", ".join(f"{package} {_version(package)}" for package in PACKAGES)
    print(f"Python {platform.python_version()}, {versions}", flush=True)


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print as Markdown, ready for the docs."""
    table = Table(box=box.MARKDOWN)
    for position, column in enumerate(columns):
        table.add_column(column, justify="right" if position else "left")
    for row in rows:
        table.add_row(*row)
    print(f"\n{title}")
    # Wide, because a wrapped cell would break the Markdown.
    Console(width=200, markup=False).print(table)


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"
