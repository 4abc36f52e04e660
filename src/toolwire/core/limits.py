"""The bounds that keep one caller or one tool from exhausting a service."""

from dataclasses import dataclass, fields

from toolwire.core.errors import ConfigError

MIB = 1024 * 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Each holds per process. Past one, the refusal is quick and names it."""

    body_bytes: int = 16 * MIB
    result_bytes: int = 16 * MIB
    nesting: int = 128
    batch_items: int = 1000
    calls_in_flight: int = 1024
    threads_per_tool: int = 32
    write_grace: float = 30.0
    """Seconds for which a write may run on after its deadline."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if not getattr(self, field.name) > 0:
                raise ConfigError(f"The limit {field.name} must be above zero.")
