"""Keeping a served `Service` in step with the files that define it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import watchfiles

from toolwire.core.errors import ConfigError
from toolwire.core.tool import Tool
from toolwire.core.versions import ToolVersions
from toolwire.service.compiled_tool import CompiledTool
from toolwire.service.service import Service

logger = logging.getLogger("toolwire")


class Mirror:
    """Shows another service's tools in `served`, including those that it adds or removes later."""

    def __init__(self, served: Service) -> None:
        self._served = served
        self._following = ExitStack()
        self._original = served

    def show(self, original: Service) -> None:
        """Replace what was shown before, in one step."""
        old: list[Tool] = list(self._original.catalog.tools())
        self._served.replace(old, original.catalog.tools())
        self._following.close()
        self._original = original
        self._following.enter_context(original.catalog.listen(self._copy))

    def _copy(
        self, before: ToolVersions[CompiledTool] | None, after: ToolVersions[CompiledTool] | None
    ) -> None:
        self._served.replace(
            before.by_version.values() if before else (), after.by_version.values() if after else ()
        )


@contextmanager
def reloading(folder: Path, matters: Callable[[Path], bool], reload: Callable[[], None]) -> Iterator[None]:
    """Call `reload`, on a thread, whenever a file that matters is saved. A broken edit changes nothing."""
    stop, watching = threading.Event(), threading.Event()
    usual = watchfiles.DefaultFilter()

    def watch() -> None:
        try:
            for changes in watchfiles.watch(
                folder,
                watch_filter=lambda change, path: matters(Path(path)) and usual(change, path),
                stop_event=stop,
                rust_timeout=100,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            ):
                watching.set()
                if changes:
                    attempt()
        except OSError as error:
            logger.error("Changes in %s cannot be watched: %s", folder, error)
        finally:
            watching.set()

    def attempt() -> None:
        try:
            reload()
        except ConfigError as error:
            logger.error("Not reloaded; the last good tools are still served. %s", error)
        else:
            logger.info("Reloaded.")

    watcher = threading.Thread(target=watch, name="toolwire reload", daemon=True)
    watcher.start()
    watching.wait()
    try:
        yield
    finally:
        stop.set()
        watcher.join(timeout=2)
