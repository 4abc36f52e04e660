"""The standard's tool service."""

import asyncio
import dataclasses
import logging
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypedDict, TypeVar, Unpack, overload

from toolwire.core.call import Request
from toolwire.core.caller import DEFAULT_LEVELS, Caller
from toolwire.core.catalog import Catalog
from toolwire.core.envelope import EnvelopeSetting
from toolwire.core.errors import ConfigError, suggest
from toolwire.core.family import Family
from toolwire.core.feed import Change, Feed
from toolwire.core.health import SourceHealth
from toolwire.core.limits import Limits
from toolwire.core.result import Result
from toolwire.core.tool import Effect, Tool
from toolwire.core.toolset import CHAINS, IDEMPOTENCY, VALIDATION, Listing
from toolwire.service.functions import function_tool
from toolwire.service.keeper import Keeper
from toolwire.service.pipeline import Pipeline
from toolwire.service.records import Records
from toolwire.service.served import Served, prepare
from toolwire.store.store import Location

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
        self.catalog: Catalog[Served] = Catalog(self.levels)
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
        self.catalog.update(add=[self.prepare(tool) for tool in new], remove=old)

    def prepare(self, tool: Tool) -> Served:
        if not self._logs_arguments and isinstance(tool, Tool) and not isinstance(tool, Served):
            tool = dataclasses.replace(tool, log_arguments=False)  # so that it holds behind a gateway too
        return prepare(tool, repair=self._repair, max_depth=self.limits.nesting)

    @contextmanager
    def feed(self, caller: Caller) -> Iterator[Feed]:
        """The changes to the caller's tool list from now on."""
        feed = Feed()

        def announce(before: Family[Served] | None, after: Family[Served] | None) -> None:
            if after is not None and after.shows(caller):
                feed.put(Change(after.stable))
            elif before is not None and before.shows(caller):
                feed.put(Change(before.stable, removed=True))

        with self.catalog.listen(announce):
            yield feed

    def visible(self, caller: Caller, ids: Sequence[str] | None = None) -> list[Family[Served]]:
        return [family for family in self.catalog.families(ids) if family.shows(caller)]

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

    # The Toolset of an in-process `Access`, whose caller is the process itself.

    async def listing(self, ids: Sequence[str] | None, session_id: str) -> Listing:
        store = self.keeper.store()  # first, since its rollouts bear on the list
        tools = [family.listed(family.current(session_id)) for family in self.visible(self._owner, ids)]
        return Listing(tools, self.features, store.id, self.missing(self._owner))

    async def changes(self) -> AsyncGenerator[Sequence[str] | None]:
        with self.feed(self._owner) as feed:
            yield None
            async for changes in feed:
                yield [change.tool.id for change in changes]

    async def invoke(self, request: Request, timeout: float) -> list[Result]:
        self.keeper.store()
        return await self.pipeline.invoke(request.private_copy(self.limits), self._owner)

    async def release(self) -> None:
        await self.pipeline.drain(self.limits.write_grace)
        if (store := self.keeper.opened) is not None:
            with suppress(RuntimeError):  # at exit no thread can start, and the keeper flushes
                await asyncio.to_thread(store.calls.flush)
