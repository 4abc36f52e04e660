"""Tools, calls and answers as the model providers spell them. No SDK is imported here."""

from toolwire.wire.providers.exports import Exports
from toolwire.wire.providers.formats import Format

__all__ = ["Exports", "Format"]
