"""`toolwire serve`"""

import logging
import sys
from contextlib import ExitStack
from typing import Annotated

import typer

from toolwire.cli.lint import Ignore, refuse_errors
from toolwire.cli.output import say
from toolwire.cli.stores import DEFAULT_STORE, StoreOption


def serve(
    target: Annotated[str, typer.Argument(help="A .py file that holds a Service, or module:name.")],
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
) -> None:
    """Serve tools over HTTP."""
    from toolwire.config.python import PythonTarget
    from toolwire.config.reload import Mirror, reloading
    from toolwire.server.app import create_app
    from toolwire.server.run import Server, listen, url_of
    from toolwire.service.service import Service

    sys.dont_write_bytecode |= reload
    source = PythonTarget(target)

    def load() -> Service:
        loaded = source.load()
        if strict:
            refuse_errors(loaded.catalog.tools(), ignore or ())
        return loaded

    service = load()
    service.keeper.move_to(store or service.keeper.location or source.folder / DEFAULT_STORE)
    service.pipeline.records.with_arguments &= not no_log_arguments
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("toolwire").setLevel(logging.INFO)
    server = Server(
        create_app(service, no_auth=no_auth, allowed_origins=allow_origin or ()), tls_cert, tls_key
    )
    say(f"Store: {service.keeper.store().name}")
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        if reload:
            mirror = Mirror(service)
            stack.enter_context(
                reloading(source.folder, lambda path: path.suffix == ".py", lambda: mirror.show(load()))
            )
        url = url_of(listener, tls=bool(tls_cert))
        say(f"Serving {len(service.catalog.families())} tools of {service.name!r} at {url}")
        server.run([listener])
