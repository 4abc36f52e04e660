"""The catalog as MCP clients see it."""

import dataclasses

from toolwire.core.caller import Caller
from toolwire.core.family import Family
from toolwire.core.values import encode
from toolwire.service.served import Served
from toolwire.service.service import Service
from toolwire.wire.mcp_out import write_tool
from toolwire.wire.names import legal_name


def listed_version(family: Family[Served], session_id: str) -> Served:
    """The version that a session is shown."""
    return family.stable


class Tools:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._revision = -1
        self._own_names: dict[str, str] = {}

    def array(self, caller: Caller, session_id: str) -> bytes:
        families = self._service.visible(caller)
        return b"[%b]" % b",".join(_encoded(one, listed_version(one, session_id)) for one in families)

    def own_name(self, name: str) -> str:
        """What the catalog calls the tool that a client called `name`."""
        catalog = self._service.catalog
        if catalog.find(name) is not None:
            return name
        if self._revision != catalog.revision:
            self._revision = catalog.revision
            self._own_names = {legal_name(tool.name): tool.name for tool in catalog.tools()}
        return self._own_names.get(name, name)


def _encoded(family: Family[Served], tool: Served) -> bytes:
    key = ("mcp", tool.version)
    if key not in family.encoded:
        own = ("name", "description", "version", "input_schema", "output_schema", "via")
        described = dataclasses.replace(family.listed(), **{name: getattr(tool, name) for name in own})
        family.encoded[key] = encode(write_tool(described, strict_output=tool.strict_output))
    return family.encoded[key]
