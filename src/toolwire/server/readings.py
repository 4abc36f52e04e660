"""What `/metrics` reports, read from one process and shared among its fellow workers."""

import contextlib
import logging
import threading
import time
from pathlib import Path

import msgspec

from toolwire.core.call import new_id
from toolwire.service.service import Service
from toolwire.store.counters import Cell

logger = logging.getLogger("toolwire")

_SHARE_SECONDS = 1.0
_SILENT_SECONDS = 5.0


class SourceReading(msgspec.Struct):
    name: str
    kind: str
    is_up: bool
    tools: int


class Reading(msgspec.Struct):
    """Of one process, since it began."""

    taken_at: float
    """By the monotonic clock, which the processes of one machine share."""
    calls: list[tuple[Cell, int, float]]
    """Their number, and their milliseconds in all."""
    repairs: list[tuple[tuple[str, str], int]]
    replays: dict[str, int]
    dropped: int
    in_flight: int
    is_store_up: bool
    sources: list[SourceReading]

    @property
    def is_current(self) -> bool:
        """A dead worker's counts still stand, but its gauges do not."""
        return time.monotonic() - self.taken_at < _SILENT_SECONDS


class Readings:
    """Each worker keeps its latest reading in a file, which outlives it.

    No count is reported before it is in such a file, so no sum falls, whichever worker answers or dies.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._file: Path | None = None
        self._writing = threading.Lock()
        self._stopped = threading.Event()

    def share(self, folder: Path) -> None:
        self._file = folder / f"{new_id()}.reading"  # a process id could come round again
        threading.Thread(
            target=self._keep_writing, args=[self._file], name="toolwire metrics", daemon=True
        ).start()

    def close(self) -> None:
        self._stopped.set()
        if self._file is not None:
            with contextlib.suppress(OSError):
                self._write(self._file)

    def of_all_workers(self) -> list[Reading]:
        """Blocks. Raises `OSError`."""
        if self._file is None:
            return [self._take()]
        self._write(self._file)
        files = set(self._file.parent.glob("*.reading"))  # one that is replaced meanwhile may be listed twice
        return [msgspec.msgpack.decode(file.read_bytes(), type=Reading) for file in files]

    def _take(self) -> Reading:
        service, store = self._service, self._service.store
        with store.calls.tally() as tally:
            return Reading(
                time.monotonic(),
                [(cell, int(count), total) for cell, (count, total) in tally.calls.items()],
                list(tally.repairs.items()),
                dict(tally.replays),
                store.calls.dropped,
                len(service.calls_in_flight),
                store.is_up,
                [SourceReading(one.name, one.kind, one.state == "up", one.tools) for one in service.sources],
            )

    def _write(self, file: Path) -> None:
        with self._writing:  # an older reading must not replace a newer
            draft = file.with_suffix(".draft")
            draft.write_bytes(msgspec.msgpack.encode(self._take()))
            draft.replace(file)

    def _keep_writing(self, file: Path) -> None:
        is_failing = False
        while not self._stopped.wait(_SHARE_SECONDS):
            try:
                self._write(file)
                is_failing = False
            except OSError as error:
                if not is_failing:
                    logger.warning("This worker's metrics cannot be shared: %s", error)
                is_failing = True
