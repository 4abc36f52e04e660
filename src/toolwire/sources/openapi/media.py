"""What a media type says of how to write and read a body."""

import re

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_JSON = re.compile(r".*[/+-]json(-[0-9.]+)?|(\*|application)/\*")
_TEXT = re.compile(
    r"text/.*|.*[/+-](xml|yaml|toml|ndjson|jsonl|jsonlines|json-seq|graphql|sql|javascript|jwt)"
)


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    """Also for a range that admits JSON."""
    return _JSON.fullmatch(essence(media_type)) is not None


def is_text(media_type: str) -> bool:
    return _TEXT.fullmatch(essence(media_type)) is not None


def charset(media_type: str) -> str:
    named = re.search(r"""charset\s*=\s*["']?([\w.:-]+)""", media_type, re.IGNORECASE)
    name = named[1].lower() if named else "utf-8"
    # As in browsers: what is labelled GB2312 or GBK is often written in their superset.
    return {"utf-8": "utf-8-sig", "gb2312": "gb18030", "gbk": "gb18030"}.get(name, name)
