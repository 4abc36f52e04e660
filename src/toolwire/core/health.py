"""How a gateway's source is doing."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(slots=True)
class SourceHealth:
    name: str
    kind: str
    authority: str
    """Callers below it are not told of the source."""
    state: Literal["starting", "up", "down"] = "starting"
    since: float = field(default_factory=time.time)
    cause: str = ""
    """Why it is down, or why an edit of it has not taken effect. For operators only."""
    tools: int = 0
    skipped: Mapping[str, str] = field(default_factory=dict)
    restarts: int = 0

    @property
    def is_missing(self) -> bool:
        """Its tools are absent from the list, though it may have some."""
        return self.state != "up" and not self.tools

    def become(self, state: Literal["up", "down"], cause: str = "") -> None:
        if state != self.state:
            self.state, self.since = state, time.time()
        self.cause = cause
