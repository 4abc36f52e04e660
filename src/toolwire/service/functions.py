"""A Python function as a `Tool`."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Callable
from typing import Any

from toolwire.core.context import Context
from toolwire.core.errors import ConfigError, failure
from toolwire.core.tool import Handler, Tool
from toolwire.core.values import JsonObject, NotJson
from toolwire.schema.output import data_schema
from toolwire.service.compiled_tool import Proven, is_proven
from toolwire.service.sdk_results import as_tool_error
from toolwire.service.signature import Signature
from toolwire.service.threads import ToolThreadPool


def function_tool(function: Callable[..., Any], threads: int, **options: Any) -> Tool:
    """`options` are those of `Tool`. The name and the description default to the function's own."""
    name = options.pop("name", None) or getattr(function, "__name__", "")
    try:
        if not name.isidentifier() and name == getattr(function, "__name__", ""):
            raise ConfigError("it has no name of its own; pass name=…")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError("a tool returns one result; return a list instead of yielding")
        signature = Signature(function)
    except ConfigError as error:
        raise ConfigError(f"Tool {name or function!r}: {error}.") from error.__cause__
    # Many tools share a few types, so each type is checked once instead of each tool.
    kind, output_schema = Tool, signature.output_schema or None
    if all(map(is_proven, signature.type_schemas)):
        kind, output_schema = Proven, output_schema and data_schema(output_schema)
    return kind(
        name=name,
        description=options.pop("description", None) or signature.description,
        input_schema=signature.input_schema,
        output_schema=output_schema,
        handler=_handler(function, signature, name, threads),
        fill_defaults=False,  # Python does, with the very objects that the author wrote
        **options,
    )


def _handler(function: Callable[..., Any], signature: Signature, name: str, threads: int) -> Handler:
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    lane = None if is_async else ToolThreadPool(name, threads)

    def dump(value: Any) -> Any:
        try:
            return signature.dump(value)
        except NotJson as error:
            raise failure("invalid_output", f"The output of {name} is not JSON: {error}") from error

    def run_blocking(positional: list[Any], keywords: dict[str, Any]) -> Any:
        """The result is read on the tool's thread too, since an ORM's object may query for a field."""
        value = function(*positional, **keywords)
        return value if inspect.isawaitable(value) else dump(value)

    async def handler(arguments: JsonObject, ctx: Context) -> Any:
        keywords = signature.keywords(arguments, ctx)
        positional = signature.positional and [
            keywords.pop(declared.name, declared.default) for declared in signature.positional
        ]
        try:
            if lane is None:
                return dump(await function(*positional, **keywords))
            work = functools.partial(contextvars.copy_context().run, run_blocking, positional, keywords)
            ctx._thread_job = lane.submit(work)
            value = await asyncio.wrap_future(ctx._thread_job)
            # An async function behind a plain decorator has not run yet.
            return dump(await value) if inspect.isawaitable(value) else value
        except Exception as error:
            if (converted := as_tool_error(error)) is None:
                raise
            raise converted from error

    return handler
