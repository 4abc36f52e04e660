"""A `range` as people write it, read into JSON Schema's bounds."""

import re
import unicodedata

from toolwire.core.values import Json, JsonObject

_LONGEST = 100
_SIGNS = str.maketrans({"−": "-", "–": "-", "—": "-", "〜": "~", "【": "[", "】": "]", "≥": ">=", "≤": "<="})
_NUMBER = r"[+-]?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,2})?"
_OPEN_END = r"[+-]?(?:∞|inf(?:inity)?)|"
# No unit here multiplies, as 万 and k do.
_UNIT = r"(?:小时|分钟|毫秒|公里|°[cf]?|ms|s|days?|[天日个次岁页条人元分秒米度件年月周级星%])?"
_INTERVAL = re.compile(
    rf"([\[(])({_NUMBER}|{_OPEN_END}){_UNIT}(?:,|~|\.\.|-)({_NUMBER}|{_OPEN_END}){_UNIT}([\])]){_UNIT}"
)
_SPAN = re.compile(
    rf"(?:between|from|从|在)?({_NUMBER}){_UNIT}(?:-|~|\.\.\.?|至|到|to|and)({_NUMBER}){_UNIT}(?:之间|的?整数)*"
)
_BETWEEN = re.compile(rf"({_NUMBER})(<=?)[a-z_]+(<=?)({_NUMBER})")
_SIDES = {
    "minimum": (">=|大于等于|大于或等于|不小于|不少于|不低于|至少|最小值?|min:?", r"\+|及以上|~|\.\."),
    "maximum": (r"<=|小于等于|小于或等于|不大于|不超过|不高于|至多|最多|最大值?|max:?|\.\.", "及以下|以内"),
    "exclusiveMinimum": (">|大于", "(?!)"),
    "exclusiveMaximum": ("<|小于", "(?!)"),
}
_ENDS = {"min": "minimum", "max": "maximum", "minimum": "minimum", "maximum": "maximum"}
_ENDS |= {"最小值": "minimum", "最大值": "maximum"}


def read_range(span: Json) -> JsonObject | None:
    """Bounds such as `minimum`, or `None` unless all of `span` is understood and some number lies in it."""
    if isinstance(span, list) and len(span) == 2:
        span = {"min": span[0], "max": span[1]}
    if isinstance(span, dict) and span.keys() <= _ENDS.keys():
        ends = [(_ENDS[name], end) for name, end in span.items() if end is not None]
    elif isinstance(span, str) and len(span) <= _LONGEST:
        if not (ends := _ends_in(span)):
            return None
    else:
        return None
    bounds = {keyword: read_number(end) for keyword, end in ends}
    if len(bounds) < len(ends) or None in bounds.values():
        return None
    lower, upper = ([end for name, end in bounds.items() if side in name] for side in ("inimum", "aximum"))
    return None if lower and upper and max(lower) > min(upper) else bounds


def _ends_in(text: str) -> list[tuple[str, Json]]:
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS).lower().strip()
    # Spaces go, but not from within a number: 1 000 is not read.
    text = re.sub(r"(?<![0-9\s])\s+|\s+(?![0-9\s])", "", text).replace("--", "~-")
    if interval := _INTERVAL.fullmatch(text):
        lower = "minimum" if interval[1] == "[" else "exclusiveMinimum"
        upper = "maximum" if interval[4] == "]" else "exclusiveMaximum"
        ends = [(lower, interval[2]), (upper, interval[3])]
        return [(keyword, end) for keyword, end in ends if not re.fullmatch(_OPEN_END, end)]
    if span := _SPAN.fullmatch(text):
        return [("minimum", span[1]), ("maximum", span[2])]
    if between := _BETWEEN.fullmatch(text):
        lower = "minimum" if between[2] == "<=" else "exclusiveMinimum"
        return [(lower, between[1]), ("maximum" if between[3] == "<=" else "exclusiveMaximum", between[4])]
    sides = [_one_side(part) for part in re.split(r"[,;且]+|and|&&|(?<=[0-9])(?=[<>])", text)]
    return [side for side in sides if side] if all(sides) else []


def _one_side(text: str) -> tuple[str, Json] | None:
    for keyword, (before, after) in _SIDES.items():
        if found := re.fullmatch(f"(?:{before})({_NUMBER}){_UNIT}|({_NUMBER}){_UNIT}(?:{after})", text):
            return keyword, found[1] or found[2]
    return None


def read_number(end: Json) -> Json:
    """A number, also one in quotes. `None` for anything else."""
    if isinstance(end, str) and len(end) <= _LONGEST and re.fullmatch(_NUMBER, end := end.strip()):
        return int(end) if end.lstrip("+-").isdigit() else float(end)
    return end if isinstance(end, int | float) and not isinstance(end, bool) else None
