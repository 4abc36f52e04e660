"""A set of tools as a model is shown them, and the way back from its calls."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from toolwire.core.result import Code, Result
from toolwire.core.tool import ToolInfo
from toolwire.core.values import JsonObject, decode, encode
from toolwire.wire.names import legal_name
from toolwire.wire.providers.formats import Definition, Format, check_format, write_definitions
from toolwire.wire.providers.parameters import Parameters
from toolwire.wire.tool_calls import MAX_ANSWER_CHARACTERS, ToolAnswer, ToolCall, answer_to


class Exports:
    """Nothing is converted until it is asked for, so making one costs next to nothing."""

    def __init__(self, tools: Sequence[ToolInfo]) -> None:
        self.tools = tools
        self._parameters: dict[str, Parameters] = {}
        self._strict_modes: set[bool] = set()
        """Those in which definitions were given out."""

    def updated(self, tools: Sequence[ToolInfo]) -> "Exports":
        """For a later list, shown to the same model."""
        if tools == self.tools:
            return self
        later = Exports(tools)
        later._strict_modes = self._strict_modes
        return later

    def definitions(
        self, format: Format, *, strict: bool = False, only: Sequence[ToolInfo] | None = None
    ) -> list[JsonObject]:
        """A request's `tools`. `only` picks some, under the names that they have among all."""
        check_format(format, strict)
        self._strict_modes.add(strict)
        chosen = {tool.id: tool for tool in (self.tools if only is None else only)}
        definitions = [self._definition(tool, strict) for tool in chosen.values()]
        copy: list[JsonObject] = decode(encode(write_definitions(format, definitions, strict)))
        return copy  # the caller's to change

    def name_of(self, tool: ToolInfo) -> str:
        return self._names.get(tool.id) or legal_name(tool.name)

    def find(self, name: str) -> ToolInfo | None:
        """By exported name, else by id, else by an own name that only one tool has."""
        return self._by_word.get(name)

    def restore(self, tool: ToolInfo, arguments: str | JsonObject) -> str | JsonObject:
        """A model's arguments under the tool's own keys, and without the nulls that strict mode forces."""
        # Where no definition was strict, a null is the model's own, and the service must judge it.
        return self._parameters_of(tool).restore(arguments, strict=self._strict_modes != {False})

    def answer(
        self, call: ToolCall, result: Result, max_characters: int = MAX_ANSWER_CHARACTERS
    ) -> ToolAnswer:
        """What the model is told. An error speaks of tools and keys by the names that the model knows."""
        if (error := result.error) is None:
            return answer_to(call, result, max_characters)
        message, field = error.error_msg, error.error_field
        if error.reason == "unknown_tool":
            message = re.sub(r"(?<=')[^'\s]+(?=')", lambda word: self._exported(word[0], call), message)
        elif tool := self.find(call.name):
            keys = self._parameters_of(tool).keys
            field = keys.in_message(field)
            message = keys.in_message(message) if result.code is Code.PARAM_ERROR else message
        told = replace(result, error=replace(error, error_msg=message, error_field=field))
        return answer_to(call, told, max_characters)

    def _exported(self, word: str, call: ToolCall) -> str:
        tool = self.find(word)
        return word if tool is None or word == call.name else self.name_of(tool)

    def _definition(self, tool: ToolInfo, strict: bool) -> Definition:
        name, parameters = self.name_of(tool), self._parameters_of(tool)
        description = tool.description
        if name != tool.name:
            own = tool.name if name == legal_name(tool.name) else f"{tool.name} ({tool.id})"
            description = f"{own}: {description}" if description else own
        schema = parameters.strict_schema if strict else None
        return Definition(name, description, schema or parameters.schema, schema is not None)

    def _parameters_of(self, tool: ToolInfo) -> Parameters:
        known = self._parameters.get(tool.id)
        if known is None or known.tool != tool:
            known = self._parameters[tool.id] = Parameters(tool)
        return known

    @cached_property
    def _names(self) -> dict[str, str]:
        """By id. Only a tool whose name another has too is named with regard to its neighbours."""
        tools = {tool.id: tool for tool in self.tools}
        names = {id: legal_name(tool.name) for id, tool in tools.items()}
        uses = Counter(names.values())
        for id in sorted(id for id, name in names.items() if uses[name] > 1):
            name = legal_name(f"{tools[id].name}.{id}")
            while name in uses:
                name = legal_name(f"{name}.")
            names[id], uses[name] = name, 1
        return names

    @cached_property
    def _by_word(self) -> dict[str, ToolInfo]:
        uses = Counter(tool.name for tool in self.tools)
        return (
            {tool.name: tool for tool in self.tools if uses[tool.name] == 1}
            | {tool.id: tool for tool in self.tools}
            | {self._names[tool.id]: tool for tool in self.tools}
        )
