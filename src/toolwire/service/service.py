"""The standard's tool service."""

import asyncio
import dataclasses
import logging
from collections.abc import AsyncGenerator, Callable, Collection, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypedDict, TypeVar, Unpack, overload

from toolwire.core.call import Request
from toolwire.core.caller import DEFAULT_LEVELS, Caller
from toolwire.core.catalog import Catalog
from toolwire.core.envelope import EnvelopeSetting
from toolwire.core.errors import ConfigError, suggest
from toolwire.core.feed import Change, Feed
from toolwire.core.health import SourceHealth
from toolwire.core.limits import Limits
from toolwire.core.result import Result
from toolwire.core.tool import Effect, Tool
from toolwire.core.toolset import CHAINS, IDEMPOTENCY, VALIDATION, Listing
from toolwire.core.versions import ToolVersions
from toolwire.service.compiled_tool import CompiledTool, prepare
from toolwire.service.functions import function_tool
from toolwire.service.keeper import Keeper
from toolwire.service.pipeline import Pipeline
from toolwire.service.records import Records
from toolwire.store.store import Location, Store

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
    canary: float
    repair: bool
    envelope: EnvelopeSetting


class Service:
    """A set of tools. Serve it with `create_app`, or call it in-process through `Access`.

    Args:
        store: A SQLite file or a postgresql:// URL, for claims, keys and the call log; or ":memory:". By default a
            served service has the file .toolwire/toolwire.db, and one that is only called in-process has memory.
        levels: The levels of authority, from the lowest.
        repair: Whether a model's slips are mended, for tools that do not say.
        log_arguments: Whether the call log holds arguments, and the messages that may quote them.
    """

    features = frozenset({VALIDATION, IDEMPOTENCY, CHAINS})

    def __init__(
        self,
        name: str = "toolwire",
        *,
        store: Location | None = None,
        levels: Sequence[str] = DEFAULT_LEVELS,
        repair: bool = True,
        log_arguments: bool = True,
        limits: Limits | None = None,
    ) -> None:
        if isinstance(levels, str) or not levels or len(set(levels)) < len(levels):
            raise ConfigError(f"levels is a list of different names, from the lowest, not {levels!r}.")
        self.name = name
        self.levels = tuple(levels)
        self.limits = limits or Limits()
        self.catalog: Catalog[CompiledTool] = Catalog(self.levels)
        self.keeper = Keeper(store, self.limits, self.levels, self.catalog)
        records = Records(self.limits.log_payload_bytes, with_arguments=log_arguments)
        self.pipeline = Pipeline(self.catalog, self.limits, self.keeper, records, self.missing)
        self.sources: Sequence[SourceHealth] = ()
        self._repair = repair
        self._logs_arguments = log_arguments
        self._owner = Caller("(local)", self.levels[-1])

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
                (versions := self.catalog.find(tool.id))
                and versions.id == tool.id
                and tool.version in versions.by_version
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
        versions = self.catalog.find(tool)
        if versions is None or (version is not None and version not in versions.by_version):
            raise KeyError(f"There is no tool {tool!r}" + (f" in version {version}" if version else ""))
        self.catalog.update(
            remove=[one for one in versions.by_version.values() if version in (None, one.version)]
        )

    def replace(self, old: Iterable[Tool], new: Iterable[Tool]) -> None:
        """Swap one set of tools for another in one step, or raise `ConfigError` and change nothing."""
        self.catalog.update(add=[self.prepare(tool) for tool in new], remove=old)

    def prepare(self, tool: Tool) -> CompiledTool:
        if not self._logs_arguments and isinstance(tool, Tool) and not isinstance(tool, CompiledTool):
            tool = dataclasses.replace(tool, log_arguments=False)  # so that it holds behind a gateway too
        return prepare(tool, repair=self._repair, max_depth=self.limits.nesting)

    @contextmanager
    def feed(self, caller: Caller) -> Iterator[Feed]:
        """The changes to the caller's tool list from now on."""
        feed = Feed()

        def announce(
            before: ToolVersions[CompiledTool] | None, after: ToolVersions[CompiledTool] | None
        ) -> None:
            if after is not None and after.is_visible_to(caller):
                feed.put(Change(after.stable))
            elif before is not None and before.is_visible_to(caller):
                feed.put(Change(before.stable, removed=True))

        with self.catalog.listen(announce):
            yield feed

    def visible(self, caller: Caller, ids: Sequence[str] | None = None) -> list[ToolVersions[CompiledTool]]:
        return [versions for versions in self.catalog.entries(ids) if versions.is_visible_to(caller)]

    def missing(self, caller: Caller) -> list[str]:
        """The sources whose tools the caller would see if they were up."""
        reached = (
            self.levels[: self.levels.index(caller.authority) + 1] if caller.authority in self.levels else ()
        )
        return [
            one.name
            for one in self.sources
            if one.is_missing and one.authority in reached and caller.fits(f"{one.name}.")
        ]

    # What the server and the commands use. Everything else about a call is the pipeline's.

    @property
    def store(self) -> Store:
        return self.keeper.store()

    @property
    def calls_in_flight(self) -> Collection[object]:
        return self.pipeline.invocations

    def invoke(self, request: Request, caller: Caller) -> Coroutine[Any, Any, list[Result]]:
        return self.pipeline.invoke(request, caller)

    def fresh(self) -> "LocalToolset":
        return LocalToolset(self)

    async def release(self) -> None:
        await self.pipeline.drain(self.limits.write_grace)
        if (store := self.keeper.opened) is not None:
            with suppress(RuntimeError):  # at exit no thread can start, and the keeper flushes
                await asyncio.to_thread(store.calls.flush)


class LocalToolset:
    def __init__(self, service: Service) -> None:
        self.name = service.name
        self._service = service
        self._owner = service._owner

    async def listing(self, ids: Sequence[str] | None, session_id: str) -> Listing:
        service = self._service
        store = service.store  # first, since its rollouts bear on the list
        tools = [
            versions.listed(versions.current(session_id)) for versions in service.visible(self._owner, ids)
        ]
        return Listing(tools, service.features, store.id, service.missing(self._owner))

    async def changes(self) -> AsyncGenerator[Sequence[str] | None]:
        with self._service.feed(self._owner) as feed:
            yield None
            async for changes in feed:
                yield [change.tool.id for change in changes]

    async def invoke(self, request: Request, timeout: float) -> list[Result]:
        return await self._service.invoke(request.private_copy(self._service.limits), self._owner)

    async def release(self) -> None:
        await self._service.release()
