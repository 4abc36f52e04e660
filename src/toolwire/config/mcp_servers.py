"""The `mcpServers` JSON of desktop apps and IDEs, as the sources of a `toolwire.toml`."""

import json
import logging

from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, JsonObject

logger = logging.getLogger("toolwire")

_URL_KEYS = ("url", "serverUrl", "httpUrl", "baseUrl")
_FILTERS = {"includeTools": "include", "excludeTools": "exclude", "disabledTools": "exclude"}
# Left out, these would change what a server is given. Other keys are an app's own business.
_NOT_APPLIED = ("envFile", "oauth", "auth")


def as_sources(document: Json) -> JsonObject:
    servers = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(servers, dict) or not all(isinstance(server, dict) for server in servers.values()):
        raise ConfigError('expected {"mcpServers": {"NAME": {"command": …, "args": […]}}}.')
    sources = {name: _source(name, server) for name, server in servers.items() if not server.get("disabled")}
    if not sources:
        raise ConfigError("mcpServers holds no server that is enabled.")
    return sources


def _source(name: str, server: JsonObject) -> JsonObject:
    for key in server.keys() & _NOT_APPLIED:
        logger.warning("Source %s: %s is not applied. Use env or headers, with ${VAR}.", name, key)
    source = {ours: server[theirs] for theirs, ours in _FILTERS.items() if theirs in server}
    if server.get("command"):
        arguments, env = server.get("args") or [], server.get("env") or {}
        if not isinstance(arguments, list) or not isinstance(env, dict):
            raise ConfigError(f"server {name!r}: args is a list, and env an object.")
        source["mcp"] = [_text(word) for word in (server["command"], *arguments)]
        source["env"] = {key: _text(value) for key, value in env.items() if value is not None}
        return source | {"cwd": server.get("cwd")}
    for key in _URL_KEYS:
        if server.get(key):
            return source | {"mcp": server[key], "headers": server.get("headers") or {}}
    raise ConfigError(f"server {name!r} needs a command or a url.")


def _text(value: Json) -> Json:
    """A port is often written as a number."""
    return json.dumps(value) if isinstance(value, int | float) else value
