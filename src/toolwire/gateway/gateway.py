"""A `Service` whose tools come from the sources in a file, and follow it as it is edited."""

import asyncio
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from toolwire.config.settings import Address, Settings, read_settings
from toolwire.core.errors import ConfigError
from toolwire.core.health import SourceHealth
from toolwire.core.values import digest
from toolwire.gateway.addresses import PythonSource, imported_source, local_document
from toolwire.gateway.imports import Importer
from toolwire.gateway.mount import Mount
from toolwire.gateway.python import PythonTarget
from toolwire.gateway.python_sources import check_levels, check_store
from toolwire.service.compiled_tool import CompiledTool
from toolwire.service.default_store import Target
from toolwire.service.service import Service
from toolwire.sources.source import Source

logger = logging.getLogger("toolwire")

_POLL_SECONDS = 0.2

Stamps = dict[Path, tuple[int, ...] | None]


class _Made(NamedTuple):
    source: Source
    address: Address
    stamps: Stamps
    """Of the files that it was made from."""


class Gateway:
    """Making one reads the file, and raises `ConfigError`. Entering it starts the sources and gives the service.

    Args:
        patience: How long entering waits for slow sources. Their tools are announced when they come.
        reload_python: Whether saving a Python source's file loads it again.
    """

    def __init__(self, file: Path, *, patience: float | None = None, reload_python: bool = False) -> None:
        self._file = file.absolute()  # not resolved: a link may be pointed at a new file
        self.folder = self._file.parent
        self._patience = patience
        self._reload_python = reload_python
        self._seen = _stamps([self._file])
        self._settings = read_settings(self._file)
        if (
            not self._settings.sources
        ):  # an edit may switch the last one off, but there is no use in starting so
            raise ConfigError(f"{self._file} names no source that is enabled.")
        self.service = Service(**msgspec.structs.asdict(self._settings.service))
        self._targets: dict[str, PythonTarget] = {}
        self._made: dict[str, _Made] = {}
        self._made = self._make(self._settings)
        self._mounts: dict[str, Mount] = {}
        self._published: dict[int, CompiledTool] = {}
        self._own_target = Target(self.folder.resolve() / file.name, self.service.name)
        self._python_targets: dict[str, Target] = {}
        """By tool id."""
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Service:
        self._check_python_sources(self._made)
        # Replicas share it, and two gateways that happen to share a store do not.
        self._id = digest((self.service.store.id, str(self._file)))[:16]
        self._apply(self._settings, self._made)
        self._tasks.add(asyncio.create_task(self._follow_files()))
        try:
            async with asyncio.timeout(self._patience):
                for mount in list(self._mounts.values()):
                    await mount.tried.wait()
        except TimeoutError:
            slow = ", ".join(name for name, mount in self._mounts.items() if not mount.tried.is_set())
            logger.warning("Still starting, and without tools until then: %s.", slow)
        except BaseException:
            await self.__aexit__()
            raise
        return self.service

    async def __aexit__(self, *exception: object) -> None:
        for task in self._tasks:
            task.cancel()
        closing = [mount.close(drain=False) for mount in self._mounts.values()]
        await asyncio.gather(*self._tasks, *closing, return_exceptions=True)

    def target_of(self, tool_id: str) -> Target:
        """A Python source's tools stay those of its own file, so that putting it behind a gateway keeps its claims."""
        return self._python_targets.get(tool_id, self._own_target)

    def _check_python_sources(self, made: dict[str, _Made]) -> None:
        for name, (source, address, _) in made.items():
            try:
                if isinstance(source, PythonSource):
                    check_levels(source.service, self.service)
                    check_store(source.service, self._targets[address.python or ""].folder, self.service)
            except ConfigError as error:
                raise ConfigError(f"{self._file}: sources.{name}: {error}") from None

    def _make(self, settings: Settings) -> dict[str, _Made]:
        made = {}
        for name, (address, _) in settings.sources.items():
            known = self._made.get(name)
            is_same = known and known.address == address and _stamps(known.stamps) == known.stamps
            try:
                made[name] = known if known and is_same else self._make_source(name, address)
            except ConfigError as error:
                raise ConfigError(f"{self._file}: sources.{name}: {error}") from None
        return made

    def _make_source(self, name: str, address: Address) -> _Made:
        if address.python is None:
            stamps = _stamps(filter(None, [local_document(address, self.folder)]))
            return _Made(imported_source(name, address, self.folder, self.service.limits), address, stamps)
        target = self._targets.setdefault(address.python, PythonTarget(address.python, self.folder))
        return _Made(PythonSource(target), address, _stamps(target.files if self._reload_python else ()))

    def _apply(self, settings: Settings, made: dict[str, _Made]) -> None:
        service = self.service
        for name in self._mounts.keys() - made.keys():
            task = asyncio.create_task(self._mounts.pop(name).close(drain=True))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        for name, (address, policy) in settings.sources.items():
            is_new = name not in self._mounts
            if is_new:
                importer = Importer(name, self._id, service.levels, service.prepare)
                self._mounts[name] = Mount(SourceHealth(name, address.kind, ""), importer, self._publish)
            mount = self._mounts[name]
            if is_new or made[name] is not self._made[name]:
                mount.connect(made[name].source, address.kind)
            mount.health.authority = policy.authority or service.levels[0]
            mount.apply(policy)
        self._made = made
        service.sources = [mount.health for mount in self._mounts.values()]
        self._publish()

    def _publish(self) -> None:
        """Where two tools claim one word, the winner follows from the file and not from who answered first."""
        owners: dict[str, tuple[str, str]] = {}
        wanted: dict[int, CompiledTool] = {}
        python_targets: dict[str, Target] = {}
        for name, mount in sorted(
            self._mounts.items(), key=lambda one: (one[1].health.kind != "python", one[0])
        ):
            python_target = self._python_target(name)
            for tool in mount.tools:
                me = (name, tool.id)
                rival = next(
                    (owners[word] for word in (tool.id, tool.name) if owners.get(word, me) != me), None
                )
                if rival is None:
                    owners[tool.id] = owners[tool.name] = me
                    wanted[id(tool)] = tool
                    if python_target is not None:
                        python_targets[tool.id] = python_target
                elif tool.id not in mount.health.skipped:
                    reason = f"Its id or name is taken by {rival[1]!r} of source {rival[0]}."
                    mount.health.skipped = {**mount.health.skipped, tool.id: reason}
                    logger.error("Source %s: %r is left out. %s", name, tool.id, reason)
        self._python_targets = python_targets
        gone = [tool for key, tool in self._published.items() if key not in wanted]
        self.service.replace(gone, [tool for key, tool in wanted.items() if key not in self._published])
        self._published = wanted

    def _python_target(self, name: str) -> Target | None:
        source, address, _ = self._made[name]
        if not isinstance(source, PythonSource):
            return None
        return Target(self._targets[address.python or ""].module_file, source.service.name)

    async def _follow_files(self) -> None:
        """Polling also sees a file that is replaced by a rename, or behind a link, as in a ConfigMap."""
        self._seen |= {file: stamp for made in self._made.values() for file, stamp in made.stamps.items()}
        previous = self._seen
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            now = _stamps(self._seen)
            if now != self._seen and now == previous:  # it has changed, and is no longer being written
                self._seen = now
                await self._reload()
            previous = now

    async def _reload(self) -> None:
        try:
            settings = read_settings(self._file)
            if settings.service != self._settings.service:
                raise ConfigError(
                    f"{self._file}: name, levels, repair and limits change only with a restart."
                )
            made = await asyncio.to_thread(self._make, settings)
            self._check_python_sources(made)
        except ConfigError as error:
            logger.error("Not reloaded; the last good tools are still served. %s", error)
            return
        self._apply(settings, made)
        files = {file: stamp for one in made.values() for file, stamp in one.stamps.items()}
        self._seen = {self._file: self._seen[self._file]} | files
        logger.info("Reloaded %s.", self._file.name)


def _stamps(files: Iterable[Path]) -> Stamps:
    return {file: _stamp(file) for file in files}


def _stamp(file: Path) -> tuple[int, ...] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
