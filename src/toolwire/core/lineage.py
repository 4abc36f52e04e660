"""Where a call stands in a tree of nested calls, as text that sorts each call after the one that made it.

Request ids cannot say this, because callers choose them and may repeat them. A lineage is an id of the tree, and
then a number of fixed width for each level. It has no separators, which a database's collation may ignore.
A call that is neither nested nor makes nested calls has the empty lineage.
"""

from toolwire.core.call import ordered_id

ROOT_LENGTH = 32
_STEP_LENGTH = 7


def new_root() -> str:
    return ordered_id()


def child_of(lineage: str, number: int) -> str:
    return f"{lineage}{number:0{_STEP_LENGTH}}"


def root_of(lineage: str) -> str:
    return lineage[:ROOT_LENGTH]


def ancestors_of(lineage: str) -> list[str]:
    """From the root."""
    return [lineage[:length] for length in range(ROOT_LENGTH, len(lineage), _STEP_LENGTH)]


def past_descendants_of(lineage: str) -> str:
    """Text that sorts after all of them, and before every other lineage that follows."""
    return f"{lineage}z"
