"""`toolwire list`"""

import asyncio

from toolwire.cli.output import show_json, show_table
from toolwire.cli.targets import AsJson, Ca, Key, Target, open_access
from toolwire.core.tool import ToolInfo


async def fetch_tools(target: str, key: str | None, ca: str | None) -> list[ToolInfo]:
    async with open_access(target, key, ca) as access:
        return await access.list_tools()


def list_tools(target: Target, key: Key = None, ca: Ca = None, as_json: AsJson = False) -> None:
    """List a service's tools."""
    from toolwire.wire.gbz_service import write_descriptor

    tools = asyncio.run(fetch_tools(target, key, ca))
    if as_json:
        return show_json([write_descriptor(tool) for tool in tools])
    rows = [
        (one.id, _usage(one), one.version, one.effect, one.description.partition("\n")[0]) for one in tools
    ]
    return show_table(("ID", "TOOL", "VERSION", "EFFECT", "DESCRIPTION"), rows)


def _usage(tool: ToolInfo) -> str:
    from toolwire.schema.params import summarise_parameters

    parameters = summarise_parameters(tool.input_schema).items()
    return f"{tool.name}({', '.join(name if one['required'] else f'{name}?' for name, one in parameters)})"
