"""The catalog as MCP clients see it."""

from toolwire.server.lists import Lists
from toolwire.service.service import Service
from toolwire.wire.mcp_out import write_tool
from toolwire.wire.names import legal_name


class Tools(Lists):
    def __init__(self, service: Service) -> None:
        super().__init__(
            service, "mcp", lambda tool, served: write_tool(tool, strict_output=served.strict_output)
        )
        self._named_at = -1
        self._own_names: dict[str, str] = {}

    def own_name(self, name: str) -> str:
        """What the catalog calls the tool that a client called `name`."""
        catalog = self._service.catalog
        if catalog.find(name) is not None:
            return name
        if self._named_at != catalog.revision:
            self._named_at = catalog.revision
            self._own_names = {legal_name(tool.name): tool.name for tool in catalog.tools()}
        return self._own_names.get(name, name)
