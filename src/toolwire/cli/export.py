"""`toolwire export`"""

import asyncio
from typing import Annotated, cast

import typer

from toolwire.cli.output import show_json
from toolwire.cli.targets import Ca, Key, Target, open_access
from toolwire.core.values import JsonObject


def export(
    target: Target,
    format: Annotated[str, typer.Option(help="openai, openai-responses, anthropic or gemini.")] = "openai",
    strict: Annotated[bool, typer.Option("--strict", help="Use OpenAI's strict mode where it fits.")] = False,
    key: Key = None,
    ca: Ca = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,  # scripts pass it to every command
) -> None:
    """Print a service's tools as a model provider's request takes them."""
    from toolwire.wire.providers.definitions import Format, check_format

    async def fetch() -> list[JsonObject]:
        async with open_access(target, key, ca) as access:
            return await access.export(cast(Format, format), strict=strict)

    check_format(format, strict)
    show_json(asyncio.run(fetch()))
