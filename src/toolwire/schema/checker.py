"""The two layers of validation for one tool, compiled once."""

from functools import cached_property

from toolwire.core.errors import ConfigError, Failure, failure
from toolwire.core.result import Correction, Problem
from toolwire.core.tool import ToolInfo
from toolwire.core.values import Json, JsonObject, decode
from toolwire.schema.output import as_data
from toolwire.schema.problems import find_problems, summarise
from toolwire.schema.shape import Graph, compile_schema


class Checker:
    """Takes a tool whose schemas are normalised. A valid value costs one call of the validator."""

    def __init__(self, tool: ToolInfo) -> None:
        self._tool = tool
        side = "input"
        try:
            self._input_is_valid = compile_schema(tool.input_schema)
            side = "output"
            self._output_is_valid = compile_schema(tool.output_schema) if tool.output_schema else None
        except ConfigError as error:
            raise ConfigError(f"Tool {tool.name!r}: its {side} schema is not valid: {error}") from None

    def check_input(self, arguments: Json) -> tuple[JsonObject, list[Correction]]:
        """The arguments for the tool, and the repairs made. Raises `Failure`."""
        if isinstance(arguments, str):
            try:
                arguments = decode(arguments)
            except (ValueError, RecursionError):
                raise self.refusal([Problem("", "the arguments are not valid JSON")]) from None
        if not isinstance(arguments, dict):
            raise self.refusal([Problem("", "the arguments must be a JSON object")])
        if not self._input_is_valid(arguments):
            raise self.refusal(find_problems(arguments, self._input.root))
        return arguments, []

    def check_output(self, value: Json) -> Json:
        """The `data` for a plain value that the tool returned. Raises `Failure`."""
        data = as_data(value)
        if self._output_is_valid is None:
            return data
        if data is not value and value is not None and not self._admits_scalars:
            data = value  # wrapped, a scalar would pass for the object that was promised
        if self._output_is_valid(data):
            return as_data(data)
        # The output is withheld, so the message must not quote it.
        problems = find_problems(data, self._output.root, show_values=False)
        message = f"The output of {self._tool.name} does not fit its schema: {summarise(problems)}"
        raise failure("invalid_output", message, field=problems[0].field, problems=problems)

    def refusal(self, problems: list[Problem]) -> Failure:
        message = f"Invalid arguments for {self._tool.name}: {summarise(problems)}"
        return failure("invalid_arguments", message, field=problems[0].field, problems=problems)

    @cached_property
    def _input(self) -> Graph:
        return Graph(self._tool.input_schema)

    @cached_property
    def _output(self) -> Graph:
        return Graph(self._tool.output_schema)

    @cached_property
    def _admits_scalars(self) -> bool:
        return any("result" in variant.properties for variant in self._output.root.variants)
