"""Sorts a reply's text, as it arrives, into what is said, what is thought and what is called."""

import re
from collections.abc import Callable, Mapping

from toolwire.agent.model import Text, Thinking
from toolwire.agent.models.blocks import UNREADABLE, ends_within_value, read_block
from toolwire.core.values import JsonObject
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


def neutralised(text: str) -> str:
    """A tool's result that can neither end its own block nor, if the model repeats it, make a call."""
    return _MARKUP.sub("&lt;", text)


class Scanner:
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
            calls = read_block(body, self._schemas, closed=tag[0] == _CALL_END)
            if not (calls and calls[0].name == UNREADABLE and ends_within_value(body)):
                self._take(tag.end() if tag[0] == _CALL_END else tag.start())
                return self._end_block(body, calls, closed=tag[0] == _CALL_END)
        if not self._is_last:
            self._searched = max(0, len(self._rest) - len(_CALL_END) + 1)
            return False
        body = self._take(len(self._rest))
        return self._end_block(body, read_block(body, self._schemas, closed=False), closed=False)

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
