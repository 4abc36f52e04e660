"""Parameters that another framework fills in. Published as arguments, a caller would choose their values."""

import typing
from collections.abc import Iterator
from typing import Annotated, Any

from toolwire.core.errors import ConfigError
from toolwire.core.foreign import lineage

# By top-level package, the classes whose instances (or the classes themselves) mark such a parameter.
_MARKERS = {
    "fastapi": {"Depends", "Header", "Cookie"},
    "fastmcp": {"Dependency", "Depends"},
    "uncalled_for": {"Dependency"},
    "docket": {"Dependency"},
    "mcp": {"Resolve"},
    "fast_depends": {"Depends", "Dependant", "CustomField"},
    "taskiq_dependencies": {"Dependency"},
    "litestar": {"DependencyKwarg"},
    "dependency_injector": {"_Marker"},
    "dishka": {"_FromComponent"},
    "langchain_core": {"InjectedToolArg"},
}
# By top-level package, the types through which a framework shows a function its request.
_CONTEXTS = {
    "fastmcp": {"Context"},
    "mcp": {"Context", "RequestContext", "ServerRequestContext"},
    "starlette": {"HTTPConnection", "Response", "BackgroundTask"},
    "pydantic_ai": {"RunContext"},
    "agents": {"RunContextWrapper"},
    "langchain_core": {"RunnableConfig"},
    "langgraph": {"ToolRuntime"},
}


def refuse_injected(name: str, annotation: Any, default: Any) -> None:
    """Raises `ConfigError`, with what to write instead."""
    types, markers = [], [default]
    for part in _parts(annotation, set()):
        types.append(typing.get_origin(part) or part)
        markers += part.__metadata__ if typing.get_origin(part) is Annotated else ()
    if found := _first_known(types, _CONTEXTS):
        raise ConfigError(
            f"parameter {name!r} is {found}, which Toolwire cannot supply;"
            f" write `{name}: Context`, with `from toolwire import Context`"
        )
    if found := _first_known(
        [marker if isinstance(marker, type) else type(marker) for marker in markers], _MARKERS
    ):
        raise ConfigError(
            f"parameter {name!r} is filled in by {found}, which Toolwire does not run, so a caller could set it;"
            " remove it, and get the value inside the function (`ctx: toolwire.Context` has the caller)"
            " or bind it with functools.partial"
        )


def _parts(annotation: Any, aliases: set[int]) -> Iterator[Any]:
    """An annotation, and all that stands inside it: in a union, a generic, `Annotated` or an alias."""
    yield annotation
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    alias = origin or annotation
    if type(alias).__name__ == "TypeAliasType" and id(alias) not in aliases:
        aliases.add(id(alias))
        yield from _parts(alias.__value__, aliases)
    for argument in arguments[:1] if origin is Annotated else arguments:
        yield from _parts(argument, aliases)


def _first_known(classes: list[Any], known: dict[str, set[str]]) -> str | None:
    for cls in classes:
        for package, name in lineage(cls) if isinstance(cls, type) else ():
            if name in known.get(package, ()):
                return f"{lineage(cls)[0][0]}'s {cls.__name__.lstrip('_')}"
    return None
