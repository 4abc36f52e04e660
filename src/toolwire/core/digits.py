"""Reading JSON without rounding a number that has more digits than a float."""

from decimal import Decimal

import msgspec

from toolwire.core.values import Json, decode

_AS_ZEROS = bytes.maketrans(b"123456789.E", b"0000000000e")
_DOUBLE_DIGITS = 17
_SMALL = 1e9


def may_lose_digits(source: bytes) -> bool:
    """A quick test that spares most JSON the slower reading. Every number of up to 15 digits fits a float."""
    shape = source.translate(_AS_ZEROS)
    return b"0" * 16 in shape or b"0e000" in shape or b"0e-000" in shape or b"0e+000" in shape


def decode_exactly(source: bytes) -> Json:
    """A number that no float holds is a `Decimal`, which a result carries as a string of its digits."""
    return _decode_exactly(source) if may_lose_digits(source) else decode(source)


def _number(text: str) -> float | Decimal:
    value = float(text)
    if repr(value) == text:
        return value
    try:
        written = Decimal(text)
    except ArithmeticError:
        raise ValueError("a number's exponent is out of range") from None
    if written == Decimal(repr(value)):
        return value
    # C prints the float 0.1 as 0.10000000000000001. In a large number the 17th digit may be cents, so it counts.
    is_printed_float = abs(value) < _SMALL and written == Decimal(f"{value:.{_DOUBLE_DIGITS}g}")
    return value if is_printed_float else written


_decode_exactly = msgspec.json.Decoder(float_hook=_number).decode
