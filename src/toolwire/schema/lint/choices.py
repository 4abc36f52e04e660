"""Finds the values that a description lists, in English or Chinese."""

import re
import unicodedata
from collections.abc import Iterable

HAN = r"\u3400-\u9fff"
_QUOTED = r"""(?:"[^"]{1,30}"|'[^']{1,30}'|`[^`]{1,30}`|“[^”]{1,30}”|‘[^’]{1,30}’|「[^」]{1,30}」)"""
_WORD = rf"(?:(?!(?:or|and)\b)[A-Za-z0-9_][A-Za-z0-9_.+-]{{0,24}}|(?:(?![或和])[{HAN}]){{1,6}})"
_ITEM = rf"(?:{_QUOTED}|{_WORD})(?: ?\([^()]{{0,30}}\))?"
_SEPARATOR = r"(?:,? (?:or|and) | ?(?:或者|或|和|[,、/|]) ?)"
_LIST = rf"(?P<list>{_ITEM}(?:{_SEPARATOR}{_ITEM})+)"
_END = r"(?= ?(?:$|[,;)\]}]|之一|中的|中选))"
_CUE = (
    r"\b(?:one of|one or more of|choose from|options|choices|enum|(?:must|can|should) be|either"
    r"|(?:allowed|valid|possible|supported|accepted|available)(?: \w+(?= ?:| are)| values)?)\b"
    r"|可选值|可选项|可选|可取值?|取值范围|取值|枚举值?|选项|[只仅]?支持|只能|必须|可以"
)
_ANNOUNCED = re.compile(
    rf"(?:{_CUE})(?: the following| are| is|[是为有填]|包括|如下)? ?:? ?[(\[{{]?{_LIST}{_END}", re.IGNORECASE
)
_BARE = re.compile(rf"(?:[:,(\[]| - ) ?{_LIST} ?(?:$|[;)\]]|, ?(?:默认|default))", re.IGNORECASE)
_QUOTED_LIST = re.compile(rf"(?P<list>{_QUOTED}(?:{_SEPARATOR}{_QUOTED})+)")
_CODE = re.compile(rf"(?<![\d.:-])(\d{{1,3}}) ?(?:[=:-]|表示|代表|为| for | means ) ?[A-Za-z{HAN}]")
_OPEN_ENDED = re.compile(
    r"(?:\b(?:eg|for example|for instance|examples?|such as|like)\b|例如|比如|示例|如(?![果下])|格式 ?:).*"
    r"|.*(?:\betc\b|\band so on\b|等(?![待级于]|(?<=[一二三头特]等)[座奖舱品]))",
    re.IGNORECASE,
)
# A list of these names kinds of value ("a name or id"), parts of a date or units, or is plain prose.
_NOT_A_VALUE = re.compile(
    r"name|id|path|url|absolute|relative|positive|negative|empty|null|omitted|optional|required|inclusive"
    r"|y{2,4}|dd|hh|[hs]|.*(?:名称|编号|路径|手机号|为空)|[可必][选填]|选填|默认.*|.+的.+",
    re.IGNORECASE,
)


def _clauses(description: str) -> list[str]:
    """Sentences in half-width characters, less their examples and their lists that trail off."""
    text = re.sub(r"(?i)\be\.g\.?", "eg", unicodedata.normalize("NFKC", description[:2000]))
    text = re.sub(r":\s*\n\s*[-*] ", ": ", text.replace("...", " etc "))
    text = " ".join(re.sub(r"\n\s*[-*] ", ", ", text).split())
    return [_OPEN_ENDED.sub("", sentence).strip() for sentence in re.split(r"。|\.(?: |$)", text)]


def _listed(description: str, patterns: Iterable[re.Pattern[str]]) -> list[str]:
    for pattern in patterns:
        for match in (match for clause in _clauses(description) for match in pattern.finditer(clause)):
            items = re.split(_SEPARATOR, re.sub(r" ?\([^()]*\)", "", match["list"]))
            if sum(bool(_NOT_A_VALUE.fullmatch(item)) for item in items) * 2 < len(items):
                return [item.strip("\"'`“”‘’「」") for item in items]
    return []


def announced_choices(description: str) -> list[str]:
    return _listed(description, [_ANNOUNCED])


def likely_choices(description: str) -> list[str]:
    if announced_choices(description):
        return []
    codes = _CODE.findall(" ".join(_clauses(description)))
    return codes if len(set(codes)) > 1 else _listed(description, [_QUOTED_LIST, _BARE])
