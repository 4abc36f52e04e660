"""A service that adds a tool to itself on request."""

from typing import Any

from toolwire import Context, Service, Tool

service = Service("bench")


async def echo(arguments: dict[str, Any], ctx: Context) -> dict[str, Any]:
    return arguments


@service.tool(effect="idempotent")
async def publish(name: str) -> None:
    """Add a tool to this service.

    Args:
        name: The new tool's name.
    """
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    service.add(Tool(name=name, description="Return the arguments.", input_schema=schema, handler=echo))
