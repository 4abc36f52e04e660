"""The `mcpServers` JSON of desktop apps and IDEs, as the sources of a `toolwire.toml`."""

import json
import logging

from toolwire.config.mcp_filters import read_selections
from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, JsonObject

logger = logging.getLogger("toolwire")

_URL_KEYS = ("url", "serverUrl", "httpUrl", "baseUrl")
# Left out, these would change what a server is given. Other keys are an app's own business.
_NOT_APPLIED = ("envFile", "oauth", "auth")


def as_sources(document: Json) -> JsonObject:
    servers = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(servers, dict) or not all(isinstance(server, dict) for server in servers.values()):
        raise ConfigError('expected {"mcpServers": {"NAME": {"command": …, "args": […]}}}.')
    return {
        name: _source(name, servers[name]) | {"include": selection.include, "exclude": selection.exclude}
        for name, selection in read_selections(document, servers).items()
        if selection.is_on
    }


def _source(name: str, server: JsonObject) -> JsonObject:
    for key in server.keys() & _NOT_APPLIED:
        logger.warning("Source %s: %s is not applied. Use env or headers, with ${VAR}.", name, key)
    if server.get("command"):
        arguments, env = server.get("args") or [], server.get("env") or {}
        if not isinstance(arguments, list) or not isinstance(env, dict):
            raise ConfigError(f"server {name!r}: args is a list, and env an object.")
        return {
            "mcp": [_text(word) for word in (server["command"], *arguments)],
            "env": {key: _text(value) for key, value in env.items() if value is not None},
            "cwd": server.get("cwd"),
        }
    for key in _URL_KEYS:
        if server.get(key):
            return {"mcp": server[key], "headers": server.get("headers") or {}}
    raise ConfigError(f"server {name!r} needs a command or a url.")


def _text(value: Json) -> Json:
    """A port is often written as a number."""
    return json.dumps(value) if isinstance(value, int | float) else value
