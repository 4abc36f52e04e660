"""Characters that input methods and word processors put in place of ASCII."""

# Not NFKC, which would also turn ² and ② into 2.
_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20, 0xA0: 0x20, 0x202F: 0x20}
_ASCII |= dict.fromkeys(map(ord, "‐‑‒–—―⁃−﹘﹣"), ord("-"))
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"


def to_ascii(text: str) -> str:
    return text.translate(_ASCII)


def trim(text: str) -> str:
    return text.strip().strip(_INVISIBLE).strip()
