"""Both layers of validation, done by tool access for a service that does not announce them."""

import dataclasses
import logging

import msgspec

from toolwire.core.call import Call
from toolwire.core.errors import ConfigError, Failure
from toolwire.core.result import Correction, Result
from toolwire.core.tool import ToolInfo
from toolwire.core.values import JsonObject
from toolwire.schema.checker import Checker
from toolwire.schema.output import data_schema, unwrap_array
from toolwire.schema.shape import compile_schema
from toolwire.wire.gbz_access import SUCCESS_FIELDS

logger = logging.getLogger("toolwire")


class Checks:
    """For one tool of such a service. Defaults are left to the service."""

    def __init__(self, tool: ToolInfo, max_depth: int) -> None:
        self.tool = tool
        try:
            if tool.output_schema is not None:
                compile_schema(tool.output_schema)
                tool = dataclasses.replace(tool, output_schema=data_schema(tool.output_schema))
            self._checker = Checker(tool, max_depth=max_depth, fill_defaults=False)
            self._checker.compile_now()
        except ConfigError as error:
            logger.warning("Calls of %s are sent unchecked, for a fault in its schemas: %s", tool.name, error)
            tool = ToolInfo(name=tool.name)
            self._checker = Checker(tool, max_depth=max_depth)
        self._output = tool.output_schema or {}

    def before(self, call: Call, context: JsonObject) -> tuple[Call, list[Correction]]:
        """Raises `Failure`."""
        arguments, corrections = self._checker.check_input(call.arguments, context)
        return msgspec.structs.replace(call, arguments=arguments), corrections

    def after(self, result: Result, corrections: list[Correction]) -> Result:
        result.corrections = corrections + result.corrections
        if not result.success:
            return result
        result.data = checked = unwrap_array(result.data, self._output)
        if isinstance(checked, dict):  # Annex A declares the item's own status as the tool's output
            required = self._output.get("required", ())
            checked = {name: value for name, value in SUCCESS_FIELDS.items() if name in required} | checked
        try:
            self._checker.check_output(checked)
        except Failure as fault:
            return msgspec.structs.replace(result, code=fault.code, error=fault.detail, data={}, content=[])
        return result
