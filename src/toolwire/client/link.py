"""Tool access's standing connection to one service: its list, kept current."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable, Sequence

from toolwire.client.checks import Checks
from toolwire.core.errors import Failure, failure
from toolwire.core.tool import ToolInfo
from toolwire.core.toolset import Toolset

logger = logging.getLogger("toolwire")

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0


class Link:
    """While the service is down its last list stays, so that calls say why and no name changes meaning."""

    def __init__(self, name: str, toolset: Toolset, session_id: str, on_change: Callable[[], None]) -> None:
        self.name = name
        self.toolset = toolset
        self.tools: dict[str, ToolInfo] = {}
        self.features: frozenset[str] = frozenset()
        self.store_id: str | None = None
        self.missing: Sequence[str] = ()
        self.listed = False
        self.fault: Failure | None = None
        """Why the latest sync failed."""
        self.tried = asyncio.Event()
        self._checks: dict[str, Checks] = {}
        self.session_id = session_id
        self._on_change = on_change
        self._syncing = asyncio.Lock()
        self._last_full_sync = 0.0
        self._follower = asyncio.create_task(self._follow())

    async def close(self) -> None:
        self._follower.cancel()
        await asyncio.wait([self._follower])
        await self.toolset.release()

    async def sync(self, ids: Sequence[str] | None = None) -> None:
        """Fetch `ids`, or everything. One at a time, so that an older answer never overwrites a newer."""
        asked = time.monotonic()
        async with self._syncing:
            if self._last_full_sync > asked:
                return  # one that began after we asked has just ended
            began = time.monotonic()
            ids = ids if self.listed and self.fault is None else None
            try:
                listing = await self.toolset.listing(ids, self.session_id)
            except Failure as fault:
                self._note(fault)
            else:
                fetched = {tool.id: tool for tool in listing.tools}
                gone = set(self.tools if ids is None else ids) - fetched.keys()
                tools = {id: tool for id, tool in (self.tools | fetched).items() if id not in gone}
                self.features, self.listed, self.fault = listing.features, True, None
                self.store_id, self.missing = listing.store_id, listing.missing
                if tools != self.tools:
                    self.tools = tools
                    self._on_change()
            if ids is None:
                self._last_full_sync = began
            self.tried.set()

    def checks(self, tool: ToolInfo, max_depth: int) -> Checks:
        if tool.id not in self._checks or self._checks[tool.id].tool != tool:
            self._checks[tool.id] = Checks(tool, max_depth)
        return self._checks[tool.id]

    def _note(self, fault: Failure) -> None:
        if self.fault is None:
            logger.info("Service %s cannot be listed: %s", self.name, fault)
        self.fault = fault

    async def _follow(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            began = time.monotonic()
            try:
                async with contextlib.aclosing(self.toolset.changes()) as changes:
                    async for ids in changes:
                        await self.sync(ids)
                        if self.fault is not None:
                            break
            except Exception as error:  # whatever a peer sends, the list must go on being followed
                logger.exception("Following service %s failed", self.name)
                self._note(
                    failure("invalid_output", f"The tool list of {self.name} cannot be read: {error!r}")
                )
                self.tried.set()
            lasted = time.monotonic() - began > _LONGEST_PAUSE
            pause = _FIRST_PAUSE if lasted else min(pause * 2, _LONGEST_PAUSE)
            await asyncio.sleep(pause * random.uniform(0.5, 1))
