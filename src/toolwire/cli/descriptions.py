"""The tools that a Python target, a URL or an exported file describes."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from toolwire.cli.list_tools import fetch_tools
from toolwire.cli.targets import is_url
from toolwire.core.errors import ConfigError
from toolwire.core.tool import ToolInfo
from toolwire.core.toolset import Listing
from toolwire.core.values import Json, decode
from toolwire.gateway.python import PythonTarget
from toolwire.schema.shape import compile_schema
from toolwire.wire.function_call import read_meta
from toolwire.wire.gbz_access import read_descriptor


def load_descriptions(target: str, key: str | None, ca: str | None) -> Listing:
    """Tools with sound, normalised schemas. Of a Python target, every version is given."""
    path = Path(target)
    if is_url(target) or path.suffix.lower() == ".toml" or _holds_servers(path):
        listing = asyncio.run(fetch_tools(target, key, ca))
    elif path.suffix.lower() == ".json" or (path.suffix != ".py" and path.exists()):
        listing = _read_export(path)
    else:
        source = PythonTarget(target)
        with _own_imports(source.folder), redirect_stdout(sys.stderr):
            return Listing(source.load().catalog.tools())
    for tool in listing.tools:
        for side, schema in (("input", tool.input_schema), ("output", tool.output_schema or {})):
            try:
                compile_schema(schema)
            except ConfigError as error:
                raise ConfigError(
                    f"{target}: the {side} schema of {tool.id!r} is not valid: {error}"
                ) from None
    return listing


def _holds_servers(path: Path) -> bool:
    """An `mcpServers` file and an export are both JSON. What cannot be read is reported as an export."""
    try:
        document = decode(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(document, dict) and not document.keys().isdisjoint({"mcpServers", "servers"})


def _read_export(path: Path) -> Listing:
    try:
        document = decode(path.read_text(encoding="utf-8-sig"))
        entries = document.get("toolSyncList", [document]) if isinstance(document, dict) else document
        tools = [_read_entry(entry) for entry in (entries if isinstance(entries, list) else [entries])]
        down = document.get("sourcesDown") if isinstance(document, dict) else None
        return Listing(tools, missing=list(map(str, down)) if isinstance(down, list) else ())
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 (see byte {error.start}). Save it as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        raise ConfigError(f"{path} cannot be read as a list of tools: {error}") from None


def _read_entry(entry: Json) -> ToolInfo:
    if isinstance(entry, dict) and "toolId" in entry:
        return read_descriptor(entry)
    if isinstance(entry, dict) and entry.keys() & {"tool_id", "tool_name"}:
        return read_meta(entry)
    raise ConfigError("each needs a toolId or a tool_id. Export one with: toolwire list TARGET --json")


@contextmanager
def _own_imports(folder: Path) -> Iterator[None]:
    """Two copies of a project name their modules alike. Each gets those beside it, and leaves none behind."""
    path, modules = list(sys.path), set(sys.modules)
    libraries = [entry for entry in path if Path(entry).resolve() not in (folder, Path.cwd())]
    # Before the current folder, which may hold the other copy, but after the standard library.
    position = next((at for at, entry in enumerate(libraries) if entry.endswith("-packages")), len(libraries))
    sys.path[:] = [*libraries[:position], str(folder), *libraries[position:]]
    try:
        yield
    finally:
        folders = [Path(entry) for entry in sys.path if entry not in libraries]
        for name in sys.modules.keys() - modules:
            package = name.partition(".")[0]
            if package not in modules and any(
                (one / package).is_dir() or (one / f"{package}.py").is_file() for one in folders
            ):
                del sys.modules[name]
        sys.path[:] = path
