"""`toolwire export`"""

import asyncio
from typing import Annotated, cast

import typer

from toolwire.cli.output import show_json
from toolwire.cli.targets import Ca, Key, Target, fail_if_incomplete, open_access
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
    from toolwire.wire.providers.formats import Format, check_format

    async def fetch() -> tuple[list[JsonObject], list[str]]:
        async with open_access(target, key, ca) as access:
            return await access.export(cast(Format, format), strict=strict), access.missing_sources()

    check_format(format, strict)
    definitions, missing = asyncio.run(fetch())
    show_json(definitions)
    fail_if_incomplete(missing)
