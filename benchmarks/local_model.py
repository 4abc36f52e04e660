"""Drive a real local model through `toolwire chat`, and see an event land in the calendar's database.

make local-model
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.harness import HOST, BenchmarkError, serve_command

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
QUESTION = "帮我添加一个明天早上 10 点参加会议的日程"


def events_after_chat(url: str, database: Path) -> list[tuple[str, str, str]]:
    command = [sys.executable, "-m", "toolwire", "chat", "toolwire.examples.calendar:service", QUESTION]
    command += ["--model", MODEL, "--base-url", f"{url}/v1", "--prompted", "--yes", "--max-steps", "4"]
    subprocess.run(command, env=os.environ | {"TOOLWIRE_CALENDAR_DB": str(database)}, check=False)
    if not database.exists():
        return []
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT date, time, event FROM events").fetchall()


def main(transformers: str) -> int:
    command = [transformers, "serve", MODEL, "--host", HOST, "--device", "cpu", "--dtype", "bfloat16"]
    with tempfile.TemporaryDirectory() as folder, serve_command(MODEL, command, start_seconds=1800) as server:
        print(f"> {QUESTION}", flush=True)
        began = time.monotonic()
        events = events_after_chat(server.url, Path(folder, "calendar.db"))
    print(f"After {time.monotonic() - began:.0f} s the database holds: {events or 'nothing'}")
    return 0 if events else 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1]))
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
