"""The catalog as MCP clients see it."""

import msgspec

from toolwire.core import messages
from toolwire.core.errors import Failure, failure
from toolwire.core.result import Result
from toolwire.server.lists import Lists
from toolwire.service.service import Service
from toolwire.wire.mcp_server import write_tool
from toolwire.wire.names import legal_name


class Tools(Lists):
    def __init__(self, service: Service) -> None:
        super().__init__(
            service, "mcp", lambda tool, compiled: write_tool(tool, strict_output=compiled.strict_output)
        )
        self._named_at = -1
        self._own_names: dict[str, str] = {}

    def as_listed(self, replay: Result) -> Result:
        """A replay may not fit today's output schema, as when an operator settled it, and clients raise on that."""
        versions = self._service.catalog.find(replay.tool_id)
        tool = versions and versions.by_version.get(replay.version, versions.stable)
        try:
            if tool and tool.strict_output and replay.success:
                tool.checker.check_output(replay.data)
        except Failure:
            said = replay.success_message or messages.text("mcp.replay_off_schema")
            fault = failure("invalid_output", messages.text("mcp.succeeded_earlier", message=said))
            return msgspec.structs.replace(replay, code=fault.code, error=fault.detail, data={}, content=[])
        return replay

    def own_name(self, name: str) -> str:
        """What the catalog calls the tool that a client called `name`."""
        catalog = self._service.catalog
        if catalog.find(name) is not None:
            return name
        if self._named_at != catalog.revision:
            self._named_at = catalog.revision
            self._own_names = {legal_name(tool.name): tool.name for tool in catalog.tools()}
        return self._own_names.get(name, name)
