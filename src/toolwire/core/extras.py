"""Optional dependencies."""

from importlib.util import find_spec

from toolwire.core.errors import ConfigError


def require(module: str, extra: str, purpose: str) -> None:
    """Call it before importing an adapter, so that a missing package gives its install command."""
    try:
        is_missing = find_spec(module) is None
    except ModuleNotFoundError:  # a package above it
        is_missing = True
    if is_missing:
        raise ConfigError(f"{purpose} needs the {extra} extra: pip install 'toolwire[{extra}]'")
