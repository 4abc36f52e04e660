"""A service's hold on its store."""

import atexit
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from toolwire.core.catalog import Catalog
from toolwire.core.errors import ConfigError
from toolwire.core.limits import Limits
from toolwire.service.default_store import Target, Targets
from toolwire.store.database import Unavailable
from toolwire.store.sqlite import DEFAULT_STORE
from toolwire.store.store import MEMORY, Location, Store

_keepers: "weakref.WeakSet[Keeper]" = weakref.WeakSet()


class Keeper:
    """Opens the store at its first use, and again in a forked child, which has none of its threads."""

    def __init__(
        self, location: Location | None, limits: Limits, levels: Sequence[str], catalog: Catalog[Any]
    ) -> None:
        self.location = location
        self.targets = Targets()
        self.opened: Store | None = None
        self._default: Path | None = None
        self._limits = limits
        self._levels = levels
        self._catalog = catalog
        self._opening = threading.Lock()
        self._inherited: list[Store | None] = []
        _keepers.add(self)

    def store(self) -> Store:
        return self.opened or self._open()

    def move_to(self, location: Location) -> None:
        self._relocate(location, None, Targets())

    def default_to(self, folder: Path, target_of: Callable[[str], Target]) -> None:
        """Unless the service names a store, use the default one of `folder` in place of memory."""
        if self.location is None:
            self._relocate(None, folder / DEFAULT_STORE, Targets(folder, target_of))

    def _relocate(self, location: Location | None, default: Path | None, targets: Targets) -> None:
        before = self.effective_location
        self.location, self._default, self.targets = location, default, targets
        if self.effective_location != before:
            self.close()

    @property
    def effective_location(self) -> Location:
        return self.location or self._default or MEMORY

    @property
    def is_in_memory_by_default(self) -> bool:
        return self.location is None and self._default is None

    def close(self) -> None:
        store, self.opened = self.opened, None
        if store is not None:
            store.close()

    def _open(self) -> Store:
        with self._opening:
            if self.opened is None:
                store = Store(self.effective_location, self._limits)
                try:
                    store.keys.declare_levels(self._levels)
                except Unavailable as error:
                    raise ConfigError(f"The store {store.name} cannot be written: {error}") from None
                store.serve(self._catalog)
                weakref.finalize(self, store.settings.stop).atexit = False
                self.opened = store
            return self.opened

    def _forget(self) -> None:
        self._inherited.append(self.opened)  # closing the parent's connections would close them for it too
        self.opened = None
        self._opening = threading.Lock()


@atexit.register
def _close_all() -> None:
    for keeper in list(_keepers):
        keeper.close()


def _forget_all() -> None:
    for keeper in _keepers:
        keeper._forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
