"""Where a model is and what each request carries, checked when the model is made."""

import os
from urllib.parse import urlsplit

from toolwire.core.errors import ConfigError
from toolwire.core.values import JsonObject

_SDK_OPTIONS = ("extra_headers", "extra_query", "timeout")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_RESERVED = ("model", "messages", "system", "tools", "stream", "n")


class Endpoint:
    def __init__(
        self,
        prefix: str,
        provider_url: str,
        name: str,
        base_url: str | None,
        api_key: str | None,
        request: JsonObject,
    ) -> None:
        """`prefix` starts the names of the SDK's environment variables."""
        if not name.strip():
            raise ConfigError("The model's name is empty.")
        self.name = name
        self._prefix = prefix
        environment_url = os.environ.get(f"{prefix}_BASE_URL", "").strip()
        self.base_url = (base_url or environment_url).strip()
        if self.base_url and not _is_http(self.base_url):
            raise ConfigError(
                "The model's base URL must look like http://host:port/path or https://host/path."
            )
        self.url = self.base_url or provider_url
        # The environment's credentials are for the provider, or for the server that the environment names.
        self._uses_environment = _is_at_provider(self.url, provider_url) or (
            _is_http(environment_url) and _origin(self.url) == _origin(environment_url)
        )
        self.use_key(f"{prefix}_API_KEY", api_key)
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
        self.key = (given or (os.environ.get(variable, "") if self._uses_environment else "")).strip()
        if not (self.key.isascii() and self.key.isprintable()):
            raise ConfigError("The API key holds a character that no key has. Copy it again.")

    @property
    def key_advice(self) -> str:
        if self.key or self._uses_environment:
            return f"Check {self.key_variable}, or the key that you passed."
        return f"{self.key_variable} goes to it only if {self._prefix}_BASE_URL names it. Set both, or pass api_key."

    def header_overrides(self, omit: object, *from_environment: str) -> JsonObject:
        """Undoes the headers that an SDK takes from the environment, for a server that they are not for.

        `omit` is the SDK's value for a header that is left out.
        """
        if self._uses_environment:
            return {}
        lines = os.environ.get(f"{self._prefix}_CUSTOM_HEADERS", "").split("\n")
        names = [*from_environment, *(line.partition(":")[0].strip() for line in lines if ":" in line)]
        credentials = {"authorization": f"Bearer {self.key or 'none'}", "x-api-key": self.key or "none"}
        return {name: credentials.get(name.lower(), omit) for name in names}


def _is_at_provider(url: str, provider_url: str) -> bool:
    """A region has a host below the provider's, such as eu.api.openai.com."""
    scheme, host, port = _origin(url)
    return (scheme, port) == ("https", 443) and f".{host}".endswith(f".{urlsplit(provider_url).hostname}")


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in _DEFAULT_PORTS and bool(parts.hostname) and parts.port != 0 and url.isprintable()
        )
    except ValueError:
        return False
