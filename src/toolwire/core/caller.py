"""Who calls, and the one rule for what they may see and run."""

import fnmatch
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from toolwire.core.errors import ConfigError

DEFAULT_LEVELS = ("common", "sensitive", "admin")


@dataclass(frozen=True, slots=True)
class Caller:
    """Who calls: what `authenticate` returns, and what a tool sees as `ctx.caller`.

    Callers with one name share their idempotency keys and their rate.

    Example:
        ```python
        Caller("support-bot", "sensitive", tools=["orders.*"], rate=600, rate_period=60)
        ```
    """

    name: str
    authority: str = "common"
    """One of the service's levels. The caller sees the tools at or below it."""
    _: KW_ONLY
    tools: Sequence[str] | None = None
    """Patterns such as `files.*`, of which a tool's id or name must fit one."""
    rate: float | None = None
    """Calls in each `rate_period` seconds."""
    rate_period: float = 1.0
    operator: bool = False
    """Whether the caller may use the console, `/admin` and `/metrics`."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ConfigError(f"A caller's name is a string that is not empty, not {self.name!r}.")
        if (self.rate is not None and not self.rate > 0) or not self.rate_period > 0:
            raise ConfigError("A caller's rate and its period must be above zero.")
        if self.tools is not None:
            object.__setattr__(
                self, "tools", (self.tools,) if isinstance(self.tools, str) else tuple(self.tools)
            )

    def fits(self, *words: str) -> bool:
        return self.tools is None or any(
            fnmatch.fnmatchcase(word, pattern) for pattern in self.tools for word in words
        )
