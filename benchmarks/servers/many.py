"""As many function tools as BENCH_TOOLS says, each with a signature and a docstring of its own."""

import os
from collections.abc import Callable, Iterator

_SOURCE = '''
async def tool_{n}(item_{n}: str, quantity: int, tags: list[str] | None = None, urgent: bool = False) -> str:
    """Look up stock in warehouse {n}.

    Args:
        item_{n}: What to look for.
        quantity: How many are needed.
        tags: Labels that it must have.
        urgent: Whether to search nearby warehouses too.
    """
    return item_{n}
'''


def functions() -> Iterator[Callable[..., object]]:
    for n in range(int(os.environ["BENCH_TOOLS"])):
        exec(_SOURCE.format(n=n), globals())
        yield globals()[f"tool_{n}"]
