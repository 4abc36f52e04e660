"""`toolwire watch`"""

import asyncio
import contextlib
import signal
import time
from typing import Annotated

import typer

from toolwire.cli.output import say, show, show_json
from toolwire.cli.targets import AsJson, Ca, Key, fail_if_incomplete, open_access
from toolwire.core.values import number_of


def watch(
    url: Annotated[str, typer.Argument(help="A service's URL.")],
    key: Key = None,
    ca: Ca = None,
    as_json: AsJson = False,
) -> None:
    """Print each change to a service's tools, until stopped."""

    missing: list[str] = []

    async def follow() -> None:
        async with open_access(url, key, ca) as access, access.updates() as updates:
            known = {tool.id for tool in await access.list_tools()}
            missing[:] = access.missing_sources()
            say(f"Watching {number_of(len(known), 'tool')}. Press Ctrl-C to stop.")
            async for changes in updates:
                missing[:] = access.missing_sources()
                for tool, removed in changes:
                    kind = "removed" if removed else "changed" if tool.id in known else "added"
                    (known.discard if removed else known.add)(tool.id)
                    if as_json:
                        show_json(
                            {"change": kind, "id": tool.id, "name": tool.name, "version": tool.version},
                            indent=0,
                        )
                    else:
                        show(f"{time.strftime('%H:%M:%S')} {kind:7} {tool.id} {tool.name} {tool.version}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(follow())
    fail_if_incomplete(missing)
