"""The string formats whose meaning is ours. The validator knows JSON Schema's others."""

import datetime
import re
from collections.abc import Callable

import jsonschema_rs

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(
    r"([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?([Zz]|[+-]([01][0-9]|2[0-3]):[0-5][0-9])?"
)
# ISO 8601's, which pydantic writes. RFC 3339's has no sign, fraction or skipped unit.
_DURATION = re.compile(
    r"-?P(\d+W|(?=\d|T)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?)", re.ASCII
)
_PHONE = re.compile(r"1[3-9][0-9]{9}|\+[1-9][0-9]{6,14}")


def is_date(text: str) -> bool:
    try:
        return bool(_DATE.fullmatch(text) and datetime.date.fromisoformat(text))
    except ValueError:
        return False


def is_time(text: str) -> bool:
    """ISO 8601's extended form with optional seconds and offset, so that Annex A's `10:00` is valid."""
    return _TIME.fullmatch(text) is not None


def is_date_time(text: str) -> bool:
    return text[10:11] == "T" and is_date(text[:10]) and is_time(text[11:])


def is_phone(text: str) -> bool:
    """A mainland mobile number, or E.164."""
    return _PHONE.fullmatch(text) is not None


FORMATS: dict[str, Callable[[str], bool]] = {
    "date": is_date,
    "time": is_time,
    "date-time": is_date_time,
    "duration": lambda text: _DURATION.fullmatch(text) is not None,
    "phone": is_phone,
    "url": jsonschema_rs.Draft202012Validator({"format": "uri"}, validate_formats=True).is_valid,
}

ASSERTED = frozenset(
    {*FORMATS, "email", "uri", "uuid", "hostname", "idn-email", "idn-hostname", "ipv4", "ipv6"}
    | {"iri", "iri-reference", "json-pointer", "regex", "relative-json-pointer"}
    | {"uri-reference", "uri-template"}
)
"""Any other format is only a note for the model."""
