"""Keeping one source running."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from typing import Any

from toolwire.core.context import Context
from toolwire.core.errors import ConfigError
from toolwire.core.tool import Handler
from toolwire.core.values import JsonObject
from toolwire.sources.source import Source, SourceTools, SourceUnavailable

logger = logging.getLogger("toolwire")

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 10.0
_STEADY_SECONDS = 5.0


class Connection:
    """Runs a source again and again, with backoff. Its last offer stays while it is down."""

    def __init__(self, source: Source, on_change: Callable[[], None]) -> None:
        self.offer: SourceTools | None = None
        self.fault: str | None = None
        self.restarts = 0
        self._source = source
        self._on_change = on_change
        self._calls = 0
        self._task = asyncio.create_task(self._keep_running())

    async def call(self, handler: Handler, arguments: JsonObject, ctx: Context) -> Any:
        self._calls += 1
        try:
            return await handler(arguments, ctx)
        finally:
            self._calls -= 1

    async def close(self, *, drain: bool) -> None:
        """With `drain` it first waits for its calls, each of which has a bound, so that an edit tears none."""
        try:
            while drain and self._calls:
                await asyncio.sleep(0.05)
        finally:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _offered(self, offer: SourceTools) -> None:
        self.restarts += self.offer is not None and self.fault is not None
        self.offer, self.fault = offer, None
        self._on_change()

    async def _keep_running(self) -> None:
        pause = _FIRST_PAUSE
        while not self._task.cancelling():
            began = time.monotonic()
            try:
                await self._source.run(self._offered)
            except (SourceUnavailable, ConfigError) as error:
                fault = str(error)
            except Exception as error:  # whatever a peer sends, its source must be tried again
                fault = f"It failed with {type(error).__name__}; the log has the cause."
                if fault != self.fault:
                    logger.exception("A source failed")
            was_steady = self.fault is None and time.monotonic() - began > _STEADY_SECONDS
            pause = _FIRST_PAUSE if was_steady else min(pause * 1.6, _LONGEST_PAUSE)
            if not self._task.cancelling():
                self.fault = fault
                self._on_change()
                await asyncio.sleep(pause * random.uniform(0.5, 1))
