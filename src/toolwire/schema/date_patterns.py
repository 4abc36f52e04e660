"""Date patterns such as `yyyy-MM-dd HH:mm:ss`, as Java, JavaScript, SQL and `strftime` write them."""

import datetime
import functools
import re
import unicodedata
from itertools import pairwise
from typing import NamedTuple

_LONGEST = 60
_DASHES = dict.fromkeys(map(ord, "‐‑‒–—―⁃−"), "-")
_STRFTIME = {"Y": "yyyy", "y": "yy", "m": "MM", "d": "dd", "H": "HH", "M": "mm", "S": "ss", "f": "SSSSSS"}
_STRFTIME |= {"-m": "M", "-d": "d", "-H": "H", "z": "XX", ":z": "XXX", "F": "yyyy-MM-dd", "T": "HH:mm:ss"}
_TOKEN = re.compile(r"'[^']*'|\[[^\]]*\]|(?i:hh24|mi)|([A-Za-z])\1*|.", re.DOTALL)
_LITERAL = re.compile(r"[-/.,:_ T年月日号时点分秒]*")
_FIELD_OF = {"y": "year", "u": "year", "d": "day", "h": "hour", "s": "second", "f": "fraction"}
_ORDER = ("year", "month", "day", "hour", "minute", "second", "fraction")
_PADDED = {"month": "0[1-9]|1[0-2]", "day": "0[1-9]|[12][0-9]|3[01]", "hour": "[01][0-9]|2[0-3]"}
_HOURS = "[+-](?:[01][0-9]|2[0-3])"
_ZONES = {
    "extended": f"Z|{_HOURS}:[0-5][0-9]",
    "basic": f"Z|{_HOURS}[0-5][0-9]",
    "utc": "Z",
}
_ISO = re.compile(
    r"(?:(?P<year>\d{4})(?:-(?P<month>\d\d))?(?:-(?P<day>\d\d))?)?T?"
    r"(?:(?P<hour>\d\d):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?(?P<zone>Z|[+-].+)?)?"
)
_EXAMPLE = re.compile(
    r"(?:(?P<year>\d{4})(?:[-/.年](?P<month>\d\d?)(?:[-/.月](?P<day>\d\d?)[日号]?|月)?|(?P<month_>\d\d)(?P<day_>\d\d))"
    r"|(?P<first>\d\d?)[-/.](?P<other>\d\d?)[-/.](?P<year_>\d{4}))?[ T]?"
    r"(?:(?P<hour>\d\d?)[:时点]?(?P<minute>\d\d)(?:[:分]?(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9})|秒)?|分)?"
    r" ?(?P<zone>Z|[+-]\d\d:?\d\d)?)?",
    re.ASCII,
)


class _Piece(NamedTuple):
    field: str
    """Empty for text that stands as it is."""
    text: str
    """That text, the letters that stood for the field, or for a zone a key of `_ZONES`."""

    @property
    def regex(self) -> str:
        if not self.field:
            return self.text.replace(".", r"\.")
        if self.field == "zone":
            return _ZONES[self.text]
        if self.field in ("year", "fraction"):
            return f"[0-9]{{{len(self.text)}}}"
        padded = _PADDED.get(self.field, "[0-5][0-9]")
        return padded if len(self.text) > 1 else f"{padded}|[{int(self.field in ('month', 'day'))}-9]"


class DatePattern:
    """One form of a date, a time or both."""

    def __init__(self, pieces: list[_Piece]) -> None:
        self._pieces = pieces
        self._fields = [piece.field for piece in pieces if piece.field]
        self.regex = "^{}$".format("".join(f"({p.regex})" if p.field else p.regex for p in pieces))
        """For a validator that does not know the pattern. It admits the 31st of any month."""
        self.has_zone = "zone" in self._fields
        has_date = not {"year", "month"}.isdisjoint(self._fields)
        self.kind = "date-time" if has_date and "minute" in self._fields else "date" if has_date else "time"
        if self.kind == "date" and "day" not in self._fields:
            self.kind = "month" if "month" in self._fields else "year"

    def accepts(self, text: str) -> bool:
        return self.read(text) is not None

    def read(self, text: str) -> str | None:
        """ISO 8601 for a value in this form, with 2000 for a year that it lacks."""
        if not (match := re.fullmatch(self.regex, text)):
            return None
        parts = dict(zip(self._fields, match.groups(), strict=True))
        year = parts.get("year", "00").rjust(3, "0").rjust(4, "2")
        try:
            day = datetime.date(int(year), int(parts.get("month", 1)), int(parts.get("day", 1))).isoformat()
        except ValueError:
            return None
        time = ":".join(parts[field].zfill(2) for field in ("hour", "minute", "second") if field in parts)
        time += f".{parts['fraction']}" if "fraction" in parts else ""
        time += re.sub(r"(\d\d)(\d\d)", r"\1:\2", parts.get("zone", ""))
        return {"date-time": f"{day}T{time}", "time": time}.get(self.kind, day)

    def write(self, iso: str) -> str | None:
        """An ISO 8601 value in this form. `None` if a part of it would be lost, or one would be invented."""
        if not (match := _ISO.fullmatch(iso)):
            return None
        parts = match.groupdict("")
        if _Piece("zone", "utc") in self._pieces and parts["zone"] not in ("", "Z"):
            return self.write(in_utc) if (in_utc := _in_utc(parts)) else None
        parts["second"] = parts["second"] or "00"
        parts["fraction"] = parts["fraction"].rstrip("0")
        # Zero seconds or minutes say nothing, but any other part does.
        said = {field for field, digits in parts.items() if digits}
        said -= {field for field in ("minute", "second") if parts[field] == "00"}
        if not said <= set(self._fields):
            return None
        written = "".join(_written(piece, parts.get(piece.field, "")) for piece in self._pieces)
        return written if self.accepts(written) else None

    @property
    def sample(self) -> str:
        """A value in this form, whose day cannot be taken for its month."""
        parts = dict(zip(_ORDER, ("2025", "11", "20", "14", "30", "00", ""), strict=True), zone="+08:00")
        return "".join(_written(piece, parts.get(piece.field, "")) for piece in self._pieces)


def _written(piece: _Piece, digits: str) -> str:
    match piece.field:
        case "":
            return piece.text
        case "zone":
            basic = digits.replace(":", "").replace("Z", "+0000")
            return {"basic": basic, "extended": digits, "utc": digits and "Z"}[piece.text]
        case "fraction":
            return digits.ljust(len(piece.text), "0")
        case "year":
            return digits.removeprefix("20") if len(piece.text) == 2 else digits
    return digits if len(piece.text) > 1 else digits.removeprefix("0")


def _in_utc(parts: dict[str, str]) -> str | None:
    try:
        moment = datetime.datetime.fromisoformat("{year}-{month}-{day}T{hour}:{minute}{zone}".format(**parts))
        minute = moment.astimezone(datetime.UTC).isoformat()[:16]
    except (ValueError, OverflowError):
        return None
    return f"{minute}:{parts['second'] or '00'}.{parts['fraction'] or '0'}Z"


@functools.lru_cache(maxsize=1024)
def date_pattern(text: str) -> DatePattern | None:
    """`None` unless all of `text` is understood."""
    if len(text) > _LONGEST:
        return None
    text = unicodedata.normalize("NFKC", text).translate(_DASHES).strip()
    # Adjacent directives must not run together, as %m%M would.
    text = re.sub(r"%([-:]?.)", lambda directive: f"{_STRFTIME.get(directive[1], '?')}''", text)
    pieces: list[_Piece] = []
    for token in _TOKEN.finditer(text):
        if (piece := _piece(token[0], {piece.field for piece in pieces}, text)) is None:
            return None
        pieces.append(piece)
    fields = [piece.field for piece in pieces if piece.field not in ("", "zone")]
    ranks = sorted(map(_ORDER.index, fields))
    is_whole = bool(ranks) and ranks == list(range(ranks[0], ranks[0] + len(ranks)))
    if not is_whole or (len(fields) == 1 and not text.lower().startswith("yyyy")):
        return None
    # Without a separator, a field of one or two digits cannot be told from the next. And `md` is Markdown.
    if any(len(left.text) == 1 and left.field and right.field in _ORDER for left, right in pairwise(pieces)):
        return None
    zones = sum(piece.field == "zone" for piece in pieces)
    return DatePattern(pieces) if zones <= ("minute" in fields) else None


def _piece(token: str, earlier: set[str], whole: str) -> _Piece | None:
    text = token[1:-1] if token[0] in "'[" and len(token) > 1 else token
    if _LITERAL.fullmatch(text):
        return _Piece("", text)
    if text != token:
        return _Piece("zone", "utc") if text == "Z" else None
    if token in ("X", "XXX", "xxx", "zzz", "K") or (token == "Z" and "dd" not in whole):
        return _Piece("zone", "extended")
    if token in ("XX", "xx", "Z", "ZZ", "ZZZ"):
        return _Piece("zone", "basic")
    # People mix up MM and mm, or SS and ss, so the place tells which is meant.
    letters = token.lower().replace("hh24", "hh").replace("mi", "mm")
    field = _FIELD_OF.get(letters[0], "")
    if letters[0] == "m":
        is_minute = "hour" in earlier and "minute" not in earlier
        field = "minute" if is_minute or whole.lower().startswith("mm:s") else "month"
    elif field == "second" and field in earlier:
        field = "fraction"
    widths = {"year": (2, 4), "fraction": range(1, 10), "": ()}.get(field, (1, 2))
    return _Piece(field, letters) if len(letters) in widths else None


def pattern_of(example: str) -> str | None:
    """The pattern that an example follows. `None` if it is no date or time, or leaves the order open."""
    if len(example) > _LONGEST or not (match := _EXAMPLE.fullmatch(example)):
        return None
    letters = {"year": "y", "month": "M", "day": "d", "hour": "H", "minute": "m", "second": "s"}
    if match["first"]:
        is_day = [int(match[group]) > 12 for group in ("first", "other")]
        if is_day[0] == is_day[1]:
            return None
        letters |= {"first": "d", "other": "M"} if is_day[0] else {"first": "M", "other": "d"}
    pattern = example
    for group in sorted(filter(match.group, _EXAMPLE.groupindex), key=match.start, reverse=True):
        if group == "zone":
            written = "XXX" if match[group] == "Z" or ":" in match[group] else "XX"
        else:
            written = letters.get(group.rstrip("_"), "S") * len(match[group])
        pattern = pattern[: match.start(group)] + written + pattern[match.end(group) :]
    pattern = pattern.replace("T", "'T'")
    return pattern if (found := date_pattern(pattern)) and found.accepts(example) else None
