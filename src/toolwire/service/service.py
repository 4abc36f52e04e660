"""The standard's tool service."""

import logging
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict, TypeVar, Unpack, overload

from toolwire.core.call import Request
from toolwire.core.catalog import Catalog, Family
from toolwire.core.errors import ConfigError, suggest
from toolwire.core.feed import Change, Feed
from toolwire.core.limits import Limits
from toolwire.core.result import Result
from toolwire.core.tool import Effect, Tool
from toolwire.core.toolset import VALIDATION, Listing
from toolwire.service.functions import function_tool
from toolwire.service.pipeline import Pipeline
from toolwire.service.served import Served, prepare

logger = logging.getLogger("toolwire")

Function = TypeVar("Function", bound=Callable[..., Any])


class ToolOptions(TypedDict, total=False):
    id: str
    name: str
    description: str
    version: str
    authority: str
    effect: Effect
    timeout: float
    repair: bool


class Service:
    """A set of tools. Serve it with `create_app`, or call it in-process through `Access`."""

    features = frozenset({VALIDATION})

    def __init__(self, name: str = "toolwire", *, repair: bool = True, limits: Limits | None = None) -> None:
        self.name = name
        self._repair = repair
        self.limits = limits or Limits()
        self.catalog: Catalog[Served] = Catalog()
        self.pipeline = Pipeline(self.catalog, self.limits)

    @overload
    def tool(self, function: Function, /, **options: Unpack[ToolOptions]) -> Function: ...

    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[Function], Function]: ...

    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Offer a function as a tool, and return it unchanged."""
        if function is not None and not callable(function):
            raise ConfigError(f"Options of service.tool are keywords: write name={function!r}.")
        for option in options.keys() - ToolOptions.__optional_keys__:
            nearest = suggest(option, ToolOptions.__optional_keys__)
            raise ConfigError(f"service.tool has no option {option!r}.{nearest}")

        def register(function: Function) -> Function:
            tool = function_tool(function, self.limits.threads_per_tool, **options)
            if (
                (family := self.catalog.find(tool.id))
                and family.id == tool.id
                and tool.version in family.versions
            ):
                logger.warning("Tool %r %s is defined again, and replaces the first.", tool.id, tool.version)
            self.add(tool)
            return function

        return register if function is None else register(function)

    def add(self, tool: Tool) -> None:
        """Offer a tool, in place of the one with the same id and version. Safe while serving."""
        self.replace((), (tool,))

    def remove(self, tool: str, version: str | None = None) -> None:
        """Withdraw a tool by id or name: one version, or all. Safe while serving."""
        family = self.catalog.find(tool)
        if family is None or (version is not None and version not in family.versions):
            raise KeyError(f"There is no tool {tool!r}" + (f" in version {version}" if version else ""))
        self.catalog.update(
            remove=[one for one in family.versions.values() if version in (None, one.version)]
        )

    def replace(self, old: Iterable[Tool], new: Iterable[Tool]) -> None:
        """Swap one set of tools for another in one step, or raise `ConfigError` and change nothing."""
        prepared = [prepare(tool, repair=self._repair, max_depth=self.limits.nesting) for tool in new]
        self.catalog.update(add=prepared, remove=old)

    @contextmanager
    def feed(self) -> Iterator[Feed]:
        """The changes to the tool list from now on."""
        feed = Feed()

        def announce(before: Family[Served] | None, after: Family[Served] | None) -> None:
            if after is not None:
                feed.put(Change(after.stable))
            elif before is not None:
                feed.put(Change(before.stable, removed=True))

        with self.catalog.listen(announce):
            yield feed

    def listed(self, ids: Sequence[str] | None) -> list[Served]:
        return [family.stable for family in self.catalog.families(ids)]

    # The Toolset of an in-process `Access`.

    async def listing(self, ids: Sequence[str] | None, session_id: str) -> Listing:
        return Listing(self.listed(ids), self.features)

    async def changes(self) -> AsyncGenerator[Sequence[str] | None]:
        with self.feed() as feed:
            yield None
            async for changes in feed:
                yield [change.tool.id for change in changes]

    async def invoke(self, request: Request, timeout: float) -> list[Result]:
        return await self.pipeline.invoke(request.private_copy(self.limits))

    async def release(self) -> None:
        await self.pipeline.drain(self.limits.write_grace)
