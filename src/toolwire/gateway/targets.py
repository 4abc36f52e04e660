"""Whatever a command's TARGET names, behind one interface."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from toolwire.core.tool import ToolInfo
from toolwire.gateway.python import PythonTarget
from toolwire.service.default_store import Target
from toolwire.service.service import Service

Vet = Callable[[Sequence[ToolInfo]], None]
"""Raises `ConfigError` for tools that must not be served."""


class Loaded(Protocol):
    """Its service can be set up before it is entered, and has its tools while it is."""

    service: Service
    folder: Path

    def target_of(self, tool_id: str) -> Target: ...

    async def __aenter__(self) -> Service: ...

    async def __aexit__(self, *exception: object) -> None: ...


def is_gateway(target: str) -> bool:
    return Path(target).suffix.lower() in (".toml", ".json")


def load_target(
    target: str, *, reload: bool = False, patience: float | None = None, vet: Vet = lambda tools: None
) -> Loaded:
    """Raises `ConfigError`. `vet` is asked about each reload of a Python target."""
    if is_gateway(target):
        from toolwire.gateway.gateway import Gateway

        return Gateway(Path(target), patience=patience, reload_python=reload)
    return _Python(PythonTarget(target), reload, vet)


def use_store(loaded: Loaded, location: str | None) -> None:
    """Give the service the store at `location`, or else the one that it names, or else its folder's default."""
    if location:
        loaded.service.keeper.move_to(location)
    else:
        loaded.service.keeper.default_to(loaded.folder, loaded.target_of)


class _Python:
    def __init__(self, target: PythonTarget, reload: bool, vet: Vet) -> None:
        self.service = target.load()
        self.folder = target.folder
        self._target = target
        self._own_target = Target(target.module_file, self.service.name)
        self._reload = reload
        self._vet = vet
        self._watching = ExitStack()

    def target_of(self, tool_id: str) -> Target:
        return self._own_target

    async def __aenter__(self) -> Service:
        if self._reload:
            from toolwire.gateway.reload import Mirror, reloading

            mirror = Mirror(self.service)
            self._watching.enter_context(
                reloading(self.folder, lambda path: path.suffix == ".py", lambda: mirror.show(self._load()))
            )
        return self.service

    async def __aexit__(self, *exception: object) -> None:
        self._watching.close()

    def _load(self) -> Service:
        service = self._target.load()
        self._vet(service.catalog.tools())
        return service
