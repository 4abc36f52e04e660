"""The string formats whose meaning is ours, and the names that people give them."""

import datetime
import functools
import re
import unicodedata
from collections.abc import Callable

import jsonschema_rs

from toolwire.core.values import Json, JsonObject, decode, encode
from toolwire.schema.date_patterns import date_pattern, pattern_of

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(
    r"([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?([Zz]|[+-]([01][0-9]|2[0-3]):[0-5][0-9])?"
)
# ISO 8601's, which pydantic writes. RFC 3339's has no sign, fraction or skipped unit.
_DURATION = re.compile(
    r"-?P(\d+W|(?=\d|T)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?)", re.ASCII
)
# A mainland mobile, a mainland landline after +86, or E.164 with any other country code.
_PHONE = re.compile(
    r"(?:\+86)?1[3-9][0-9]{9}|\+86(?:10|[2-9][0-9])[0-9]{7,9}|\+(?:[1-79][0-9]|8[0-57-9])[0-9]{5,13}"
)
_TELEPHONE = re.compile(
    r"\+?(?:\([0-9]{2,4}\) ?)?[0-9](?:[ -]?[0-9]){4,17}(?:(?:转|,? ?(?:x|ext\.?) ?)[0-9]{1,6})?"
)
# Browsers and servers take these unescaped after the host, though RFC 3986 does not.
_TOLERATED_IN_URL = re.compile(r"[\[\]{}|^`\"]|%(?![0-9A-Fa-f]{2})")
_LONGEST_TYPED = 8192
"""A longer URL, such as a `data:` one, was written by a program."""
_LONGEST_EMAIL = 320
_URL_START = re.compile(r"[^/?#]*(?://[^/?#]*)?")
_HOSTLESS = re.compile(r"https?:(?!//[^/?#])", re.IGNORECASE)
_FORMAT_IN_JSON = re.compile(rb'"format":("(?:[^"\\]|\\.)*")')

RFC_3339 = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$"
"""The `pattern` that makes a `date-time` need its seconds and its offset."""

_SPELLINGS = {
    "date": "日期 年月日 localdate isodate",
    "time": "时刻 时分 时分秒 localtime timeofday",
    "date-time": "日期时间 日期和时间 时间日期 localdatetime isodatetime rfc3339",
    "时间": "時間",
    "phone": "手机 手机号 手机号码 移动电话 中国大陆手机号 11位手机号 11位手机号码 手機號 手機號碼 mobile mobilephone "
    "mobilenumber cellphone",
    "telephone": "电话 电话号码 联系电话 固定电话 座机 座机号 電話 tel phonenumber",
    "email": "邮箱 邮箱地址 电子邮箱 邮件 邮件地址 电子邮件 电子邮件地址 郵箱 電子郵件 mail emailaddress email地址",
    "url": "网址 链接 链接地址 网页链接 網址 url地址 url链接 httpurl",
    "uri": "",
    "uuid": "guid",
    "hostname": "主机名",
    "idn-hostname": "域名",
    "ipv4": "ipv4地址",
    "ipv6": "ipv6地址",
    "password": "密码",
}
_NAME_OF = {
    spelling: name
    for name, others in _SPELLINGS.items()
    for spelling in (name.replace("-", ""), *others.split())
}
# As in 日期，格式：yyyy-MM-dd, or date (YYYY/MM/DD).
_LABELLED = re.compile(r"(?:日期|时间|格式|date|time|format|[-,:( ])+(.+?)\)?", re.IGNORECASE)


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


def is_rfc_3339(text: str) -> bool:
    return is_date_time(text) and re.fullmatch(RFC_3339, text) is not None


def _is_time_or_moment(text: str) -> bool:
    """时间 is a time of day to some authors, and a date with its time to others."""
    return is_time(text) or is_date_time(text.replace(" ", "T", 1))


def _standard(name: str) -> Callable[[str], bool]:
    return jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid


_is_iri, _is_iri_reference, _is_idn_email = map(_standard, ("iri", "iri-reference", "idn-email"))


def _is_url_reference(text: str, is_valid: Callable[[str], bool] = _is_iri_reference) -> bool:
    """As a browser shows it, with Chinese and other scripts unescaped."""
    start = found.end() if (found := _URL_START.match(text)) else 0
    if len(text) > _LONGEST_TYPED:
        return is_valid(text)
    rest, mark, fragment = _TOLERATED_IN_URL.sub("_", text[start:]).partition("#")
    return text.isprintable() and is_valid(text[:start] + rest + mark + fragment.replace("#", "_"))


def _is_url(text: str) -> bool:
    return _is_url_reference(text, _is_iri) and not _HOSTLESS.match(text)


def _is_email(text: str) -> bool:
    """In any script, but not with the full-width letters or stops that an input method leaves."""
    if len(text) > _LONGEST_EMAIL:
        return False
    is_plain = text.isprintable() and unicodedata.is_normalized("NFKC", text) and "。" not in text
    return is_plain and _is_idn_email(text)


FORMATS: dict[str, Callable[[str], bool]] = {
    "date": is_date,
    "time": is_time,
    "date-time": is_date_time,
    "时间": _is_time_or_moment,
    "duration": lambda text: _DURATION.fullmatch(text) is not None,
    "phone": is_phone,
    "telephone": lambda text: _TELEPHONE.fullmatch(text) is not None,
    "email": _is_email,
    "url": _is_url,
    "uri": _is_url,
    "uri-reference": _is_url_reference,
}
DATE_FORMATS = frozenset({"date", "time", "date-time", "时间"})

_ASSERTED = frozenset(
    {*FORMATS, "uuid", "hostname", "idn-email", "idn-hostname", "ipv4", "ipv6", "iri", "iri-reference"}
    | {"json-pointer", "regex", "relative-json-pointer", "uri-template"}
)


def is_asserted(name: Json) -> bool:
    """Any other format is only a note for the model."""
    return isinstance(name, str) and (name in _ASSERTED or date_pattern(name) is not None)


def formats_in(schema: Json) -> dict[str, Callable[[str], bool]]:
    """The tests that a validator of `schema` needs: those of `FORMATS`, and one for each date pattern."""
    names = map(decode, set(_FORMAT_IN_JSON.findall(encode(schema))))
    return FORMATS | {name: pattern.accepts for name in names if (pattern := date_pattern(name))}


def with_usual_format(node: JsonObject) -> JsonObject:
    """A schema whose format has its usual name. Java's documents give a date pattern as the `pattern`."""
    if isinstance(pattern := node.get("pattern"), str) and len(pattern) > 4 and date_pattern(pattern):
        node = {keyword: value for keyword, value in node.items() if keyword != "pattern"} | {
            "format": pattern
        }
    name = node.get("format")
    return node | {"format": _usual_name(name)} if isinstance(name, str) and name not in _ASSERTED else node


@functools.lru_cache(maxsize=1024)
def _usual_name(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name).strip().removesuffix("格式")
    if usual := _NAME_OF.get(re.sub(r"[-_ ]", "", plain).lower()):
        return usual
    if labelled := len(plain) < 100 and _LABELLED.fullmatch(plain):
        plain = labelled[1]
    # Go's layouts, such as 2006-01-02, are examples.
    if pattern := date_pattern(plain := pattern_of(plain) or plain):
        return "date" if pattern.sample == "2025-11-20" else plain
    return name


def examples_of(node: JsonObject) -> list[Json]:
    listed = node["examples"] if isinstance(node.get("examples"), list) else []
    return [node["example"], *listed] if "example" in node else listed


def in_standard_words(node: JsonObject) -> JsonObject:
    """The keywords that tell a format of ours to a reader who knows only JSON Schema's."""
    name = node.get("format")
    if name == "url":
        return {"format": "uri"}
    if not isinstance(name, str) or "pattern" in node:
        return {}
    if name == "phone":
        return {"pattern": f"^({_PHONE.pattern})$"}
    return {"pattern": pattern.regex} if (pattern := date_pattern(name)) else {}
