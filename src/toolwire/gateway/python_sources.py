"""The settings of a Python source's own `Service` that a gateway must not drop."""

import contextlib
from pathlib import Path

from toolwire.core.caller import DEFAULT_LEVELS
from toolwire.core.errors import ConfigError
from toolwire.core.values import to_text
from toolwire.service.service import Service
from toolwire.store.database import Unavailable
from toolwire.store.sqlite import DEFAULT_STORE, Sqlite
from toolwire.store.store import MEMORY, database_at


def check_levels(source: Service, gateway: Service) -> None:
    """A level that is missing or out of order would open the source's tools to callers below it."""
    kept = tuple(level for level in gateway.levels if level in source.levels)
    if source.levels not in (DEFAULT_LEVELS, kept):
        line = f"levels = {to_text(source.levels)}"
        raise ConfigError(f"its Service has levels that this file would drop. Add at the top: {line}")


def check_store(source: Service, folder: Path, gateway: Service) -> None:
    """With another store, the source's keys would stop guarding it, and its resent writes would run again."""
    if gateway.keeper.is_in_memory_by_default:  # nothing is served
        return
    if source.keeper.location not in (None, MEMORY):
        own = database_at(source.keeper.location or "")
    elif gateway.keeper.location is None and _is_in_use(default := (folder / DEFAULT_STORE).resolve()):
        own = Sqlite(default)
    else:
        return
    if own.name != database_at(gateway.keeper.effective_location).name:
        raise ConfigError(
            f"its keys and claims are in the store {own.name}, which this gateway would not use. "
            "Serve with that store as --store."
        )


def _is_in_use(file: Path) -> bool:
    if file.is_file():
        with contextlib.suppress(Unavailable), contextlib.closing(Sqlite(file)) as database:
            sql = "SELECT 1 FROM toolwire_keys UNION ALL SELECT 1 FROM toolwire_claims LIMIT 1"
            return bool(database.query(sql))
    return False
