"""Tools, calls and answers as the model providers spell them. No SDK is imported here."""

from toolwire.wire.providers.definitions import Format
from toolwire.wire.providers.exports import Exports

__all__ = ["Exports", "Format"]
