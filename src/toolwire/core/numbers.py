"""JSON numbers that have more digits than a float holds."""

import math
from decimal import Decimal
from typing import Self

# A float keeps any 15 digits, except near the ends of its range.
_SAFE_LENGTH = 15


class LongNumber(float):
    """The nearest float, which remembers how the number was written. It is written as JSON that way again."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)


def read_number(text: str) -> float:
    """For a JSON decoder: a number that has a fraction or an exponent. Raises `ValueError`."""
    number = float(text)
    if (len(text) <= _SAFE_LENGTH and 1e-300 < abs(number) < 1e300) or (
        math.isfinite(number) and repr(number) == text
    ):
        return number
    if not math.isfinite(number):
        raise ValueError("NaN, infinity and numbers past 1e308 are out of range")
    try:
        return number if Decimal(repr(number)) == Decimal(text) else LongNumber(text)
    except ArithmeticError:
        raise ValueError("a number's exponent is out of range") from None
