"""Tool calls and reasoning that a model writes as tags in its text.

`TagScanner` splits the streamed text into speech, `<think>` blocks and `<tool_call>` blocks. `_read_block` parses one
`<tool_call>` block, which holds JSON, Qwen3-Coder's tags or GLM's.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from toolwire.agent.model import Text, Thinking
from toolwire.core import messages
from toolwire.core.limits import Limits
from toolwire.core.values import Json, JsonObject, follow_pointer, to_text
from toolwire.schema.repair.text import read_leniently
from toolwire.wire.tool_calls import ToolCall

_CALL, _CALL_END, _THINK, _THINK_END = "<tool_call>", "</tool_call>", "<think>", "</think>"
_MARK = re.compile(r"`+|<tool_call>|</?think>")
_BLOCK_END = re.compile(r"</?tool_call>")
_FENCE_LINE = re.compile(r"`{3,}[^`\n]*\n")
_PROSE = re.compile(r"[\s,.]*\w+[,.]? [^{\[<]*")
_MARKUP = re.compile(
    r"<(?=\s*/?\s*(?:tool_call|tool_response|think\b|function=|parameter=|arg_key|arg_value)|\|\w+\|>)",
    re.IGNORECASE,
)

UNREADABLE = "unreadable tool call"
"""The name of the call that stands for a block with no reading. No provider allows a tool that name."""

_ARGUMENT_KEYS = {"arguments", "parameters", "args", "input"}
_FUNCTION = re.compile(r"\s*<function=([^<>\n]+)>")
_PARAMETER = re.compile(r"\s*<parameter=([^<>\n]+)>(?:\r?\n)?(.*?)(?:\r?\n)?</parameter>", re.DOTALL)
_FUNCTION_END = re.compile(r"\s*</function>\s*")
_GLM_NAME = re.compile(r"([\w.-]+)\s*(?=<arg_key>|\Z)")
_GLM_PAIR = re.compile(r"\s*<arg_key>([^<>]+)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL)
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|(?<!\w)'(?:[^'\\]|\\.)*+')"""
_OUTSIDE_STRINGS = re.compile(rf"""(?:[^"']++|(?<=\w)'|{_STRING})*+""", re.DOTALL)


def neutralised(text: str) -> str:
    """A tool's result that can neither end its own block nor, if the model repeats it, make a call."""
    return _MARKUP.sub("&lt;", text)


class TagScanner:
    """The outcome never depends on where the chunks were cut: what is undecided waits in `_rest`."""

    def __init__(self, schemas: Mapping[str, JsonObject]) -> None:
        self.text = ""
        self.calls: list[ToolCall] = []
        self._schemas = schemas
        self._rest = ""
        self._space = ""  # held back until text follows it
        self._searched = 0  # no tag before this place in `_rest` ends the open block
        self._has_thought = False
        self._is_last = False
        self._pieces: list[Text | Thinking] = []
        self._step: Callable[[], bool] = self._in_text  # true if it may get further without more text

    def feed(self, text: str, *, last: bool = False) -> list[Text | Thinking]:
        self._rest += text
        self._is_last = last
        while self._step():
            pass
        pieces, self._pieces = self._pieces, []
        return pieces

    def _in_text(self) -> bool:
        if not (mark := _MARK.search(self._rest)):
            self._say(self._take_before_partial(_CALL, _THINK, _THINK_END))
            return False
        self._say(self._take(mark.start()))
        if mark[0].startswith("`"):
            return self._at_backticks(mark[0])
        self._take(len(mark[0]))
        if mark[0] == _CALL:
            self._step = self._in_block
        elif mark[0] == _THINK:
            self._step, self._has_thought = self._in_thought, True
        elif self._has_thought or self._space == " ":
            self._say(mark[0])
        else:  # the server's template opened the thought, so all until here was part of it
            self.text, self.calls, self._has_thought = "", [], True
        return True

    def _at_backticks(self, run: str) -> bool:
        """A code span ends at an equal run in the same paragraph. Without one, the backticks are plain."""
        length = len(run)
        if not _FENCE_LINE.match(self._rest):
            end = re.compile(rf"(?<!`)({run})(?!`)|\n[ \t\r]*\n").search(self._rest, length)
            if not self._is_last and (end is None or end.end() == len(self._rest)):
                return False
            if end and end[1]:
                length = end.end()
        self._say(self._take(length))
        return True

    def _in_thought(self) -> bool:
        thought, end, rest = self._rest.partition(_THINK_END)
        if end:
            self._rest, self._step = rest, self._in_text
        else:
            thought = self._take_before_partial(_THINK_END)
        if thought:
            self._pieces.append(Thinking(thought))
        return bool(end)

    def _in_block(self) -> bool:
        for tag in _BLOCK_END.finditer(self._rest, self._searched):
            body = self._rest[: tag.start()]
            calls = _read_block(body, self._schemas, closed=tag[0] == _CALL_END)
            if not (calls and calls[0].name == UNREADABLE and _ends_within_value(body)):
                self._take(tag.end() if tag[0] == _CALL_END else tag.start())
                return self._end_block(body, calls, closed=tag[0] == _CALL_END)
        if not self._is_last:
            self._searched = max(0, len(self._rest) - len(_CALL_END) + 1)
            return False
        body = self._take(len(self._rest))
        return self._end_block(body, _read_block(body, self._schemas, closed=False), closed=False)

    def _end_block(self, body: str, calls: list[ToolCall], *, closed: bool) -> bool:
        if not closed and _PROSE.fullmatch(body):  # a sentence that mentions the tag
            self._say(_CALL + body)
        else:
            self.calls += calls
        self._step, self._searched = self._in_text, 0
        return True

    def _say(self, text: str) -> None:
        text = self._space + text if self.text else text.lstrip()
        said = text.rstrip()
        self._space = text[len(said) :]
        if said:
            self.text += said
            self._pieces.append(Text(said))

    def _take(self, length: int) -> str:
        taken, self._rest = self._rest[:length], self._rest[length:]
        return taken

    def _take_before_partial(self, *tags: str) -> str:
        start = self._rest.rfind("<")
        is_partial = start >= 0 and any(tag.startswith(self._rest[start:]) for tag in tags)
        return self._take(start if is_partial and not self._is_last else len(self._rest))


def _read_block(body: str, schemas: Mapping[str, JsonObject], *, closed: bool) -> list[ToolCall]:
    """All of a block's calls, or else one that cannot run. `schemas` are the tools' inputs, by name."""
    body = body.strip()
    try:
        if _FUNCTION.match(body):
            return list(_qwen_calls(body, schemas))
        if name := _GLM_NAME.match(body):
            arguments, end = _arguments(_GLM_PAIR, body, name.end(), schemas.get(name[1], {}))
            # This form has no end of its own, so without the closing tag more arguments may be missing.
            if end < len(body) or not closed:
                raise ValueError(messages.text("agent.tag_not_closed"))
            return [ToolCall("", name[1], arguments)]
        value, _ = read_leniently(body, Limits().nesting, prose_may_follow=True)
        return [_json_call(item) for item in (value if isinstance(value, list) else [value])]
    except ValueError as error:
        return [ToolCall("", UNREADABLE, {"text": body, "problem": str(error)})]


def _ends_within_value(body: str) -> bool:
    """Whether a tag that follows is part of an argument."""
    if _FUNCTION.match(body):
        return body.rfind("<parameter=") > body.rfind("</parameter>")
    if _GLM_NAME.match(body.lstrip()):
        return body.rfind("<arg_value>") > body.rfind("</arg_value>")
    return not _OUTSIDE_STRINGS.fullmatch(body)


def _json_call(item: Json) -> ToolCall:
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"]
    if not isinstance(item, dict) or not isinstance(item.get("name"), str):
        raise ValueError(messages.text("agent.call_not_object"))
    # Any other key may be a misplaced argument, without which the call would mean something else.
    others = item.keys() - {"name"}
    if others & _ARGUMENT_KEYS:
        others -= {"id", "type"}
    if len(others) > 1 or not others <= _ARGUMENT_KEYS:
        raise ValueError(messages.text("agent.arguments_misplaced"))
    arguments = item[others.pop()] if others else None
    if arguments is None:
        arguments = {}
    return ToolCall("", item["name"], arguments if isinstance(arguments, str | dict) else to_text(arguments))


def _qwen_calls(body: str, schemas: Mapping[str, JsonObject]) -> Iterator[ToolCall]:
    at = 0
    while at < len(body):
        if not (function := _FUNCTION.match(body, at)):
            raise ValueError(messages.text("agent.text_after_call"))
        name = function[1].strip()
        arguments, at = _arguments(_PARAMETER, body, function.end(), schemas.get(name, {}))
        if not (end := _FUNCTION_END.match(body, at)):
            raise ValueError(messages.text("agent.tag_not_closed"))
        at = end.end()
        yield ToolCall("", name, arguments)


def _arguments(pair: re.Pattern[str], body: str, at: int, schema: JsonObject) -> tuple[JsonObject, int]:
    arguments: JsonObject = {}
    while found := pair.match(body, at):
        key, text, at = found[1].strip(), found[2], found.end()
        if key in arguments:
            raise ValueError(messages.text("agent.argument_twice", name=key))
        if re.search(r"<parameter=|<arg_key>", text):
            raise ValueError(messages.text("agent.argument_not_closed", name=key))
        arguments[key] = _typed(text, set(_types(schema.get("properties", {}).get(key), schema)))
    return arguments, at


def _typed(text: str, types: set[str]) -> Json:
    """These forms write a string bare and all else as JSON, so only the schema tells `7` from `"7"`."""
    if "string" in types:
        return None if "null" in types and text in ("null", "None") else text
    try:
        return read_leniently(text, Limits().nesting, prose_may_follow=False)[0]
    except ValueError:
        return text


def _types(schema: Json, root: JsonObject, followed: tuple[str, ...] = ()) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    declared = schema.get("type", [])
    yield from [declared] if isinstance(declared, str) else declared
    if any(isinstance(value, str) for value in (schema.get("const"), *schema.get("enum", ()))):
        yield "string"
    for keyword in ("anyOf", "oneOf", "allOf"):
        for branch in schema.get(keyword, ()):
            yield from _types(branch, root, followed)
    if (reference := schema.get("$ref")) and reference not in followed:
        try:
            target = follow_pointer(root, reference)
        except LookupError:
            return
        yield from _types(target, root, (*followed, reference))
