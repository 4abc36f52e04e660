"""The tool that every server of the `calls` measure serves."""

from pydantic import BaseModel


class Quote(BaseModel):
    item: str
    total_cents: int


async def quote(item: str, quantity: int, unit_cents: int) -> Quote:
    """Price an order.

    Args:
        item: What is ordered.
        quantity: How many are ordered.
        unit_cents: The price of one, in cents.
    """
    return Quote(item=item, total_cents=quantity * unit_cents)
