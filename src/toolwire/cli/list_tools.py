"""`toolwire list`"""

import asyncio

from toolwire.cli.output import show_json, show_table
from toolwire.cli.targets import AsJson, Ca, Key, Target, fail_if_incomplete, open_access
from toolwire.core.tool import ToolInfo
from toolwire.core.toolset import Listing


async def fetch_tools(target: str, key: str | None, ca: str | None) -> Listing:
    async with open_access(target, key, ca) as access:
        return Listing(await access.list_tools(), missing=access.missing_sources())


def list_tools(target: Target, key: Key = None, ca: Ca = None, as_json: AsJson = False) -> None:
    """List a service's tools."""
    from toolwire.wire.gbz_service import write_descriptor

    listing = asyncio.run(fetch_tools(target, key, ca))
    if as_json:
        show_json([write_descriptor(tool) for tool in listing.tools])
    else:
        rows = [
            (tool.id, _usage(tool), tool.version, tool.effect, tool.description.partition("\n")[0])
            for tool in listing.tools
        ]
        show_table(("ID", "TOOL", "VERSION", "EFFECT", "DESCRIPTION"), rows)
    fail_if_incomplete(listing.missing)


def _usage(tool: ToolInfo) -> str:
    from toolwire.schema.params import summarise_parameters

    parameters = summarise_parameters(tool.input_schema).items()
    return f"{tool.name}({', '.join(name if one['required'] else f'{name}?' for name, one in parameters)})"
