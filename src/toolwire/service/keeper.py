"""A service's hold on its store."""

import atexit
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from toolwire.core.catalog import Catalog
from toolwire.core.errors import ConfigError
from toolwire.core.limits import Limits
from toolwire.store.database import Unavailable
from toolwire.store.store import MEMORY, Location, Store

_keepers: "weakref.WeakSet[Keeper]" = weakref.WeakSet()


class Keeper:
    """Opens the store at its first use, and again in a forked child, which has none of its threads."""

    def __init__(
        self, location: Location | None, limits: Limits, levels: Sequence[str], catalog: Catalog[Any]
    ) -> None:
        self.location = location
        self.opened: Store | None = None
        self._limits = limits
        self._levels = levels
        self._catalog = catalog
        self._opening = threading.Lock()
        self._inherited: list[Store | None] = []
        _keepers.add(self)

    def store(self) -> Store:
        return self.opened or self._open()

    def move_to(self, location: Location) -> None:
        self.close()
        self.location = location

    def close(self) -> None:
        store, self.opened = self.opened, None
        if store is not None:
            store.close()

    def _open(self) -> Store:
        with self._opening:
            if self.opened is None:
                store = Store(self.location or MEMORY, self._limits)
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
