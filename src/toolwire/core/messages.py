"""The sentences that callers and models read. `messages.toml` holds them as templates with named values."""

import functools
import tomllib
from importlib import resources


@functools.cache
def _templates() -> dict[str, dict[str, str]]:
    return tomllib.loads(resources.files("toolwire.core").joinpath("messages.toml").read_text("utf-8"))


def text(key: str, /, **values: object) -> str:
    """The message `TABLE.NAME` of the catalog, filled in.

    Write the key as a literal, so that a test can check it and its values against the catalog.
    """
    table, _, name = key.partition(".")
    return _templates()[table][name].format_map(values)
