"""`toolwire copy-store`"""

from typing import Annotated

import typer

from toolwire.cli.output import say
from toolwire.cli.stores import open_store
from toolwire.core.errors import ConfigError


def copy_store(
    file: Annotated[str, typer.Argument(help="The SQLite store. Stop its services first.")],
    url: Annotated[str, typer.Argument(help="The postgresql:// URL of an empty database.")],
) -> None:
    """Copy a SQLite store to PostgreSQL: claims, keys, rollouts and the call log."""
    from toolwire.store import copy

    if "://" in file or "://" not in url:
        raise ConfigError("Give the SQLite file first, and then the postgresql:// URL.")
    with open_store(file) as source, open_store(url) as target:
        rows = copy.copy_store(source, target)
    say(
        f"Copied {rows['keys']} keys, {rows['claims']} claims, {rows['rollouts']} rollouts and {rows['calls']} calls."
    )
    say("Serve with the new store only: a write that one of the two has run is unknown to the other.")
