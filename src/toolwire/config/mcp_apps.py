"""Where each desktop app and editor keeps its MCP servers, and what the place of its file implies."""

import logging
from pathlib import Path

from toolwire.config.files import is_comment
from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, JsonObject

logger = logging.getLogger("toolwire")

_SERVER_TABLES = (
    ("mcpServers",),
    ("servers",),  # VS Code's mcp.json
    ("mcp", "servers"),  # VS Code's settings.json, and OpenCode 2
    ("mcp.servers",),
    ("context_servers",),  # Zed
    ("amp.mcpServers",),
    ("mcp_servers",),
)
_MILLISECOND_APPS = frozenset({".gemini", ".qwen", ".iflow", ".amazonq", ".kiro", ".copilot", ".opencode"})
_APP_FOLDERS = _MILLISECOND_APPS | {
    *(".vscode", ".vs", ".cursor", ".windsurf", ".trae", ".zed", ".idea", ".junie", ".github"),
    *(".claude", ".roo", ".kilocode", ".cline", ".continue", ".codebuddy", ".qoder", ".lingma"),
}


class AppFile:
    def __init__(self, file: Path) -> None:
        self.path = file = file.absolute()
        # Some apps go one level deeper, as in .kiro/settings/mcp.json.
        folder = next((folder for folder in file.parents[:2] if folder.name in _APP_FOLDERS), None)
        app = folder.name if folder else ""
        self.counts_milliseconds = app in _MILLISECOND_APPS or file.stem in ("opencode", "gemini-extension")
        self.counts_seconds = app in (".roo", ".kilocode", ".cline") or file.stem.endswith("mcp_settings")
        self.has_bare_variables = app in (".gemini", ".qwen", ".iflow")
        """Whether its app reads `$NAME` as a variable in every setting."""
        # A user's own file serves whichever project is open. Taking their home for it would expose all their files.
        is_users_own = file.parent.name == "User" or (
            folder is not None and app != ".vscode" and folder.parent == Path.home()
        )
        self.project = Path.cwd() if is_users_own else folder.parent if folder else file.parent
        """Where its servers run, and where its relative paths start."""


def holds_servers(document: Json) -> bool:
    return isinstance(document, dict) and bool(_tables(document))


def split_servers(document: Json) -> tuple[JsonObject, JsonObject]:
    """The servers by name, and the settings beside them. Raises `ConfigError`."""
    if not holds_servers(document):
        raise ConfigError('expected {"mcpServers": {"NAME": {"command": …, "args": […]}}}.')
    tables, servers = _tables(document), dict[str, Json]()
    for name, server in (entry for table in tables for entry in _entries(table)):
        if not isinstance(server, dict):
            raise ConfigError(f'server {name!r} must be an object, as in {{"command": …, "args": […]}}.')
        if servers.setdefault(name, server) != server:
            raise ConfigError(f"two servers are named {name!r}. Rename one.")
    projects = document.get("projects")
    for project, settings in projects.items() if isinstance(projects, dict) else ():
        if isinstance(settings, dict) and settings.get("mcpServers"):
            logger.warning("The servers under projects[%r] are not read. Move them to mcpServers.", project)
    if tables[0] is document:
        return servers, {}
    return servers, {key: value for key, value in document.items() if value not in tables}


def _tables(document: JsonObject) -> list[Json]:
    tables = []
    for path in _SERVER_TABLES:
        table: Json = document
        for key in path:
            table = table.get(key) if isinstance(table, dict) else None
        if isinstance(table, dict) or (path == ("mcpServers",) and isinstance(table, list)):
            tables.append(table)
    # OpenCode 1 has its servers right under "mcp", and a plugin's file holds nothing but servers.
    return tables or [table for table in (document.get("mcp"), document) if _has_address(table)][:1]


def _has_address(table: Json) -> bool:
    servers = table.values() if isinstance(table, dict) else ()
    return any(isinstance(server, dict) and server.keys() & {"command", "url"} for server in servers)


def _entries(table: Json) -> list[tuple[str, Json]]:
    if isinstance(table, dict):
        return [(name, server) for name, server in table.items() if not is_comment(name, server)]
    if not all(isinstance(server, dict) and isinstance(server.get("name"), str) for server in table):
        raise ConfigError("each server in a list needs a name.")
    return [(server["name"], server) for server in table]
