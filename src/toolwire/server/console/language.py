"""English is written in the templates; `chinese.toml` translates it."""

import re
import tomllib
from pathlib import Path

CHINESE: dict[str, str] = tomllib.loads(Path(__file__).with_name("chinese.toml").read_text(encoding="utf-8"))
LANGUAGES = {"en": "English", "zh-CN": "中文"}

_WISH = re.compile(r"(?:^|,)\s*(en|zh)\b[\w-]*\s*(?:;\s*q=([01](?:\.[0-9]*)?))?", re.IGNORECASE)


def preferred(accept_language: str) -> str:
    best = max(_WISH.findall(accept_language), key=lambda wish: float(wish[1] or 1), default=("en", ""))
    return "zh-CN" if best[0].lower() == "zh" else "en"


def translate(language: str, text: str, /, **values: object) -> str:
    """`text` is ours. The result is plain text, which a template escapes with the `values` in it."""
    text = CHINESE.get(text, text) if language == "zh-CN" else text
    return text.format(**values) if values else text
