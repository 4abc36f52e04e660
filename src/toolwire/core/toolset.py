"""The standard's three flows, as one interface that a local and a remote service both have."""

from collections.abc import AsyncGenerator, Sequence
from typing import NamedTuple, Protocol

from toolwire.core.call import Request
from toolwire.core.result import Result
from toolwire.core.tool import ToolInfo

VALIDATION = "validation"
"""The feature of a service that checks and repairs input, and checks output."""
IDEMPOTENCY = "idempotency"
"""The feature of a service that runs a keyed write at most once."""
CHAINS = "chains"
"""The feature of a service that takes `inputFrom`."""


class Listing(NamedTuple):
    tools: Sequence[ToolInfo]
    features: frozenset[str] = frozenset()
    store_id: str | None = None
    missing: Sequence[str] = ()
    """A gateway's sources that are down, so that their tools are not in the list."""


class Toolset(Protocol):
    """Each method makes one attempt, and raises `Failure` if the whole of it fails."""

    name: str

    async def listing(self, ids: Sequence[str] | None, session_id: str) -> Listing:
        """Flow 5.1: all tools, or those of `ids` that still exist."""

    def changes(self) -> AsyncGenerator[Sequence[str] | None]:
        """Flow 5.2: the ids that changed, or `None` when any may have. The first item is `None`."""

    async def invoke(self, request: Request, timeout: float) -> list[Result]:
        """Flow 5.3: one result per call, in order."""

    async def release(self) -> None:
        """Let go of whatever was opened for one `Access`."""


class ToolsetSource(Protocol):
    """What an `Access` is given: a `Remote` or a `Service`."""

    name: str

    def fresh(self) -> Toolset:
        """A toolset for one `Access` alone, which releases it when it closes."""
