"""One source of a gateway: its connection, its tools and its health, through every edit of the file."""

import asyncio
import logging
from collections.abc import Callable

from toolwire.config.settings import Policy
from toolwire.core.toolset import SourceHealth
from toolwire.core.values import number_of
from toolwire.gateway.imports import Importer, SourceRunner
from toolwire.gateway.rules import Withheld
from toolwire.service.compiled_tool import CompiledTool
from toolwire.sources.source import Source, SourceTools

logger = logging.getLogger("toolwire")

_SKIPS_LOGGED = 50


class Mount:
    """A new address takes over only once it works, so a broken edit keeps the last good tools."""

    def __init__(self, health: SourceHealth, importer: Importer, publish: Callable[[], None]) -> None:
        self.health = health
        self.tools: list[CompiledTool] = []
        self.tried = asyncio.Event()
        self._importer = importer
        self._publish = publish
        self._policy = Policy()
        self._current: SourceRunner | None = None
        self._next: tuple[SourceRunner, str] | None = None
        self._imported: tuple[SourceTools, Policy] | None = None
        self._withheld = ""
        """Why none of its tools is served, though it is connected."""
        self._retiring: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._follower = asyncio.create_task(self._follow())

    def connect(self, source: Source, kind: str) -> None:
        if self._next is not None:
            self._retire(self._next[0])
        self._next = (SourceRunner(source, self._changed.set), kind)

    def apply(self, policy: Policy) -> None:
        self._policy = policy
        self._changed.set()

    async def close(self, *, drain: bool) -> None:
        self._follower.cancel()
        for task in self._retiring:
            task.cancel()
        runners = filter(None, (self._current, self._next and self._next[0]))
        closing = [runner.close(drain=drain) for runner in runners]
        await asyncio.gather(self._follower, *closing, *self._retiring, return_exceptions=True)

    def _retire(self, runner: SourceRunner) -> None:
        task = asyncio.create_task(runner.close(drain=True))
        self._retiring.add(task)
        task.add_done_callback(self._retiring.discard)

    async def _follow(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            previous = self._current
            if self._next is not None and self._next[0].offer is not None:
                (self._current, self.health.kind), self._next = self._next, None
            try:
                if self._current is not None and self._current.offer is not None:
                    await self._import(self._current, self._current.offer, self._policy)
                self._report()
            except Exception:
                logger.exception("The tools of source %s cannot be imported", self.health.name)
                self._withhold("Its tools cannot be imported; the log has the cause.")
                self.health.become("down", self._withheld)
            finally:
                if previous is not None and previous is not self._current:
                    self._retire(previous)
            if self.health.state != "starting":
                self.tried.set()

    async def _import(self, runner: SourceRunner, offer: SourceTools, policy: Policy) -> None:
        # Policies are compared by identity, because two whose success codes are 0 and `false` are equal.
        if (
            self._imported is not None
            and self._imported[0].tools is offer.tools
            and self._imported[1] is policy
        ):
            return
        keeps_ids = self.health.kind == "python"
        try:
            imported, skipped = await asyncio.to_thread(
                self._importer.take, offer, policy, keeps_ids=keeps_ids
            )
        except Withheld as cause:
            self._withhold(f"Its tools are withheld. {cause}")
            return
        self._withheld = ""
        for tool in imported:
            tool.forwarder.runner, tool.forwarder.handler = runner, tool.handler
        news = [(id, reason) for id, reason in skipped.items() if self.health.skipped.get(id) != reason]
        for id, reason in news[:_SKIPS_LOGGED]:
            logger.warning("Source %s: %r is left out. %s", self.health.name, id, reason)
        if len(news) > _SKIPS_LOGGED:
            logger.warning("Source %s: %d more are left out.", self.health.name, len(news) - _SKIPS_LOGGED)
        self.tools, self._imported = [tool.compiled for tool in imported], (offer, policy)
        self.health.tools, self.health.skipped = len(imported), skipped
        self._publish()

    def _withhold(self, cause: str) -> None:
        """The tools from before go too, since they were made under rules or names that no longer hold."""
        self._withheld, self._imported, self.tools = cause, None, []
        self.health.tools, self.health.skipped = 0, {}
        self._publish()

    def _report(self) -> None:
        health, before = self.health, (self.health.state, self.health.cause)
        new_fault = self._next[0].fault if self._next else None
        if self._withheld:
            fault = new_fault or (self._current and self._current.fault)
            health.become("down", f"{fault} {self._withheld}" if fault else self._withheld)
        elif self._current is not None and self._current.fault is None:
            cause = (
                f"Its last good settings stay, because the new ones fail. {new_fault}" if new_fault else ""
            )
            health.become("up", cause)
        elif fault := new_fault or (self._current and self._current.fault):
            health.become("down", fault)
        health.restarts = self._current.restarts if self._current else 0
        if (health.state, health.cause) == before:
            return
        if health.cause:
            logger.error("Source %s is %s. %s", health.name, health.state, health.cause)
        else:
            logger.info("Source %s is up, with %s.", health.name, number_of(health.tools, "tool"))
