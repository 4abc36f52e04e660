"""Where a model is and what each request carries, checked when the model is made."""

import os
from urllib.parse import urlsplit

from toolwire.core.errors import ConfigError
from toolwire.core.values import JsonObject

_SDK_OPTIONS = ("extra_headers", "extra_query", "timeout")
_RESERVED = ("model", "messages", "system", "tools", "stream", "n")


class Endpoint:
    def __init__(
        self, prefix: str, name: str, base_url: str | None, api_key: str | None, request: JsonObject
    ) -> None:
        """`prefix` starts the names of the SDK's environment variables."""
        if not name.strip():
            raise ConfigError("The model's name is empty.")
        self.name = name
        self.use_key(f"{prefix}_API_KEY", api_key)
        self.base_url = (base_url or os.environ.get(f"{prefix}_BASE_URL", "")).strip()
        if self.base_url and not _is_http(self.base_url):
            raise ConfigError(
                "The model's base URL must look like http://host:port/path or https://host/path."
            )
        self.unconfigured = ConfigError(
            f"The model {name!r} needs an API key: set {self.key_variable}. "
            f"For a server that needs no key, set {prefix}_BASE_URL."
        )
        self.options = {key: value for key, value in request.items() if key in _SDK_OPTIONS}
        # Sent as `extra_body`, because the SDKs refuse a field that only another server knows.
        self.fields = {key: value for key, value in request.items() if key not in _SDK_OPTIONS}
        self.fields |= self.fields.pop("extra_body", None) or {}
        if reserved := [key for key in _RESERVED if key in self.fields]:
            raise ConfigError(f"The request field {reserved[0]!r} is the agent's own and cannot be set.")
        if self.fields.pop("tool_choice", "auto") not in ("auto", {"type": "auto"}):
            raise ConfigError("tool_choice can only be 'auto': the model must be free to call and to answer.")

    def use_key(self, variable: str, given: str | None = None) -> None:
        self.key_variable = variable
        # One read from a file ends in a line break.
        self.key = (given or os.environ.get(variable, "")).strip()
        if not (self.key.isascii() and self.key.isprintable()):
            raise ConfigError("The API key holds a character that no key has. Copy it again.")


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and parts.port != 0
            and url.isprintable()
        )
    except ValueError:
        return False
