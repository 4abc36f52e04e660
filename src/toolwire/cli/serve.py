"""`toolwire serve`"""

import logging
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from toolwire.cli.lint import Ignore, refuse_errors
from toolwire.cli.output import say
from toolwire.cli.stores import DEFAULT_STORE, StoreOption
from toolwire.core.extras import require
from toolwire.core.tool import ToolInfo

if TYPE_CHECKING:
    from toolwire.server.stdio import Streams

_SOURCES_SECONDS = 10.0


def serve(
    target: Annotated[
        str,
        typer.Argument(
            help="A .py file that holds a Service, module:name, a toolwire.toml or an mcpServers JSON file."
        ),
    ],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8185,
    store: StoreOption = None,
    reload: Annotated[
        bool, typer.Option("--reload", help="Load the tools again when a file is saved.")
    ] = False,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Admit callers without a key from anywhere.")
    ] = False,
    allow_origin: Annotated[list[str] | None, typer.Option(help="A web origin that may call.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Refuse tools that have a lint error.")] = False,
    ignore: Ignore = None,
    tls_cert: Annotated[
        str | None, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM chain.")
    ] = None,
    tls_key: Annotated[
        str | None, typer.Option(metavar="FILE", help="Its private key, if not in the same file.")
    ] = None,
    no_log_arguments: Annotated[
        bool, typer.Option("--no-log-arguments", help="Keep arguments out of the call log.")
    ] = False,
    stdio: Annotated[bool, typer.Option("--stdio", help="Speak MCP on standard input and output.")] = False,
) -> None:
    """Serve tools over HTTP."""
    from toolwire.config.targets import load_target
    from toolwire.server.app import create_app
    from toolwire.server.run import Server, listen, run_loop, url_of

    def vet(tools: Sequence[ToolInfo]) -> None:
        if strict:
            refuse_errors(tools, ignore or ())

    streams = None
    if stdio:
        from toolwire.server.stdio import claim_stdio

        require("mcp", "mcp", "--stdio")
        streams = claim_stdio()  # before any of the user's code can print
    sys.dont_write_bytecode |= reload
    loaded = load_target(target, reload=reload, patience=_SOURCES_SECONDS, vet=vet)
    service = loaded.service
    vet(service.catalog.tools())
    service.keeper.move_to(store or service.keeper.location or loaded.folder / DEFAULT_STORE)
    service.pipeline.records.with_arguments &= not no_log_arguments
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("toolwire").setLevel(logging.INFO)
    say(f"Store: {service.keeper.store().name}")

    def announce(place: str) -> None:
        if service.sources:
            vet(service.catalog.tools())
        say(f"Serving {len(service.catalog.families())} tools of {service.name!r} {place}")

    async def over_stdio(streams: "Streams") -> None:
        from toolwire.server.mcp.stdio import serve_stdio

        async with loaded:
            announce("on standard input and output")
            await serve_stdio(service, streams, key=os.environ.get("TOOLWIRE_KEY"), no_auth=no_auth)

    async def over_http() -> None:
        app = create_app(service, no_auth=no_auth, allowed_origins=allow_origin or ())
        server = Server(app, tls_cert, tls_key)
        with listen(host, port) as listener:
            async with loaded:
                announce(f"at {url_of(listener, tls=bool(tls_cert))}")
                await server.serve([listener])

    run_loop(over_http() if streams is None else over_stdio(streams))
