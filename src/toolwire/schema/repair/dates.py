"""Dates and times in their usual spellings. Each reader gives ISO 8601, or `None` unless there is one reading."""

import calendar
import datetime
import re
from collections.abc import Callable

_NUMERALS = dict(zip("〇零○一二两三四五六七八九", "0001223456789", strict=True))
_NUMERAL_RUN = re.compile(f"[{''.join(_NUMERALS)}十]+(?=\\s*[年月日号號点點时時分秒刻]|$)")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_OF = {name[:end]: number for number, name in enumerate(_MONTHS, 1) for end in (3, None)} | {"sept": 9}
_DAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_WEEKDAY_OF = {name[:end]: number for number, name in enumerate(_DAYS) for end in (3, None)}
_WEEKDAY_OF |= {"天": 6} | {name: number for number, name in enumerate("一二三四五六日")}
_WEEKDAY = re.compile(
    rf"\(?(?:(?:星期|周|週|礼拜)([一二三四五六日天])|\b({'|'.join(_DAYS)}|{'|'.join(d[:3] for d in _DAYS)})\b)\)?[.,]?"
)

_GAP = r"(?:\s*[-/._,\\。、·・]\s*|\s+)"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_DATES = [
    re.compile(form, re.ASCII)
    for form in (
        rf"(?P<year>\d{{4}})(?:\s*年\s*|{_GAP})(?P<month>\d{{1,2}})(?:\s*月\s*|{_GAP}){_DAY}(?:\s*[日号號])?",
        r"(?P<year>(?:19|20|21)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_DAY}{_GAP}(?P<month>\d{{1,2}}){_GAP}(?P<year>\d{{4}})",
        rf"(?P<month>\d{{1,2}}){_GAP}{_DAY}{_GAP}(?P<year>\d{{4}})",
        rf"(?P<month>\d{{1,2}})\s*月\s*{_DAY}\s*[日号號]{_GAP}?(?P<year>\d{{4}})\s*年?",
        rf"{_DAY}{_GAP}?(?:of )?(?P<month>[a-z]+)\.?{_GAP}?(?P<year>\d{{4}})",
        rf"(?P<month>[a-z]+)\.?{_GAP}?{_DAY}{_GAP}(?P<year>\d{{4}})",
        rf"(?P<year>\d{{4}}){_GAP}(?P<month>[a-z]+)\.?{_GAP}{_DAY}",
    )
]
_YEAR_MONTHS = [
    re.compile(form, re.ASCII)
    for form in (
        rf"(?P<year>\d{{4}})(?:\s*年\s*|{_GAP}|(?=\d\d$))(?P<month>\d{{1,2}})(?:\s*月份?)?",
        rf"(?P<month>\d{{1,2}}|{'|'.join(_MONTH_OF)})\.?{_GAP}(?P<year>\d{{4}})",
    )
]

_MORNING = {hour: hour for hour in range(1, 12)}
_AFTERNOON = {hour: hour % 12 + 12 for hour in range(1, 24)}
_EVENING = {hour: later for hour, later in _AFTERNOON.items() if later >= 17}
_SMALL_HOURS = {hour: hour for hour in range(1, 5)}
# The hours that each word can stand before. 晚上12点 is missing because it may belong to either day.
_HOURS_OF: dict[str, dict[int, int]] = {
    "": {hour: hour for hour in range(24)},
    "am": _MORNING | {0: 0, 12: 0},
    "pm": _AFTERNOON,
    "凌晨": {hour: hour for hour in range(7)},
    "中午": {11: 11, 12: 12, 1: 13, 13: 13},
    "下午": _AFTERNOON,
    **dict.fromkeys(("上午", "早上", "早晨", "清晨", "早"), _MORNING),
    **dict.fromkeys(
        ("夜里", "夜间", "深夜"), _SMALL_HOURS | {h: late for h, late in _EVENING.items() if late >= 19}
    ),
    **dict.fromkeys(("晚上", "傍晚", "晚"), _EVENING),
}
_PERIOD = f"(?P<before>{'|'.join(filter(None, _HOURS_OF))})?\\s*"
_ZONE = r"\s*(?P<zone>z|(?:utc|gmt)?(?:[+-]\d\d:?\d\d|[+-]\d\d|(?<=[ct])[+-]\d(?::\d\d)?)|utc|gmt)?"
_FRACTION = r"(?:[.,](?P<fraction>\d+))?"
_TIMES = [
    re.compile(rf"t?{_PERIOD}{form}\s*(?P<after>[ap]\.?m\.?)?{_ZONE}", re.ASCII)
    for form in (
        rf"(?P<hour>\d\d?)\s*[:h]\s*(?P<minute>\d\d?)(?:\s*:\s*(?P<second>\d\d?){_FRACTION}|分)?",
        r"(?P<hour>\d\d?)\s*[点點时時]钟?\s*(?:整|(?P<part>半|[13]刻)钟?|(?P<minute>\d\d|\d(?=\s*分))\s*"
        r"(?:分\s*(?:(?P<second>\d\d?)\s*秒)?)?)?",
        r"(?P<hour>\d\d?)(?:\.(?P<minute>\d\d))?(?=\s*[ap]\.?m)",
        rf"(?P<hour>\d\d)(?P<minute>\d\d)(?:(?P<second>\d\d){_FRACTION})?",
    )
]
_MINUTES_OF = {"半": 30, "1刻": 15, "3刻": 45}
_AFTER_TIME = re.compile(r",? (?:on )?")
_CTIME = re.compile(r"([a-z]+ \d\d?) (\d\d?:.+) (\d{4})")
_LONGEST = 80


def read_date(text: str) -> str | None:
    return _only(_dates(*_prepare(text)))


def read_time(text: str) -> str | None:
    text, weekday = _prepare(text)
    return _only(_times(text)) if weekday is None else None


def read_date_time(text: str) -> str | None:
    text, weekday = _prepare(text)
    cuts = [cut for cut in range(1, len(text)) if not text[cut - 1 : cut + 1].isdigit()]
    if text.isdigit() and len(text) in (12, 14):
        cuts = [8]
    pairs = [(text[:cut], re.sub(r"^(?:[\s,_]|at\b)+", "", text[cut:])) for cut in cuts]
    # Only a time with a colon may come first, or 2025 could be a time as well as a year.
    pairs += [
        (text[gap.end() :], text[: gap.start()]) for gap in _AFTER_TIME.finditer(text) if ":" in text[:3]
    ]
    if ctime := _CTIME.fullmatch(text):
        pairs.append((f"{ctime[1]} {ctime[3]}", ctime[2]))
    return _only(
        {f"{date}T{time}" for day, hour in pairs for date in _dates(day, weekday) for time in _times(hour)}
    )


def read_month(text: str) -> str | None:
    text, weekday = _prepare(text)
    found = [match for form in _YEAR_MONTHS if (match := form.fullmatch(text))]
    months = {f"{match['year']}-{int(_MONTH_OF.get(match['month'], match['month'])):02}" for match in found}
    return _only(months) if weekday is None else None


def read_year(text: str) -> str | None:
    return found[1] if (found := re.fullmatch(r"([0-9]{4}) ?年?", _prepare(text)[0])) else None


READERS: dict[str, Callable[[str], str | None]] = {
    "year": read_year,
    "month": read_month,
    "date": read_date,
    "time": read_time,
    "date-time": read_date_time,
    "时间": lambda text: read_date_time(text) or read_time(text),
}


def _only(readings: set[str]) -> str | None:
    return readings.pop() if len(readings) == 1 else None


def _prepare(text: str) -> tuple[str, int | None]:
    """The text in lower case with Arabic digits, and the weekday that it named."""
    text = text.lower().replace("廿", "二十").replace("卅", "三十") if len(text) <= _LONGEST else ""
    text = text[:-1] if text.endswith(("。", ".")) and not text.endswith("..") else text
    weekday = None
    if named := _WEEKDAY.search(text):
        weekday = _WEEKDAY_OF[named[1] or named[2]]
        text = f"{text[: named.start()].rstrip(', ')} {text[named.end() :]}"
    return _NUMERAL_RUN.sub(_digits, " ".join(text.split())), weekday


def _digits(run: re.Match[str]) -> str:
    tens, ten, ones = run[0].translate(str.maketrans(_NUMERALS)).partition("十")
    if not ten:
        return tens
    return f"{tens or 1}{ones or 0}" if len(tens) <= 1 >= len(ones) else run[0]


def _dates(text: str, weekday: int | None) -> set[str]:
    found = set()
    for match in filter(None, (form.fullmatch(text) for form in _DATES)):
        year, day = int(match["year"]), int(match["day"])
        month = int(match["month"]) if match["month"].isdigit() else _MONTH_OF.get(match["month"], 0)
        if year >= 1000 and 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]:
            found.add(datetime.date(year, month, day))
    # A weekday can contradict a date, but is too often wrong to choose between two.
    agrees = weekday is None or all(date.weekday() == weekday for date in found)
    return {date.isoformat() for date in found} if agrees else set()


def _times(text: str) -> set[str]:
    found = set()
    for match in filter(None, (form.fullmatch(text) for form in _TIMES)):
        parts = match.groupdict("")
        period = parts["before"] + parts["after"].replace(".", "")
        hour = _HOURS_OF.get(period, {}).get(int(parts["hour"]))
        # As in 9:00-10:00. With seconds it is an offset, unless no zone lies that far west.
        is_span = parts["zone"].startswith("-") and (
            not parts.get("second") or _offset(parts["zone"]) > "-12:00"
        )
        if hour is not None and not is_span:
            minute = _MINUTES_OF.get(parts.get("part", "")) or int(parts["minute"] or 0)
            seconds = f":{int(parts['second']):02}" if parts.get("second") else ""
            fraction = f".{parts['fraction']}" if parts.get("fraction") else ""
            found.add(f"{hour:02}:{minute:02}{seconds}{fraction}{_offset(parts['zone'])}")
    return found


def _offset(zone: str) -> str:
    if numbers := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone):
        return f"{numbers[1]}{int(numbers[2]):02}:{numbers[3] or '00'}"
    return "Z" if zone else ""
