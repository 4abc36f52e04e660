"""Functions that were written for the MCP SDK, FastMCP or FastAPI, and functions with bound arguments."""

import functools
from typing import Annotated, Any

import fastapi
import fastmcp
import pydantic_ai
import pytest
from fastmcp import dependencies
from fastmcp.tools import ToolResult
from fastmcp.utilities.types import Audio, File, Image
from mcp import MCPError, types
from mcp.server import mcpserver
from pydantic import BaseModel
from typing_extensions import TypeAliasType

from tests.support import service_of
from toolwire import Access, ConfigError, Reply, Service, Tool

TEXT = types.TextContent(type="text", text="Declined.")
TEXT_BLOCK = {"type": "text", "text": "Declined."}
IMAGE_BLOCK = {"type": "image", "data": "cG5n", "mimeType": "image/png"}
FAILED = types.CallToolResult(content=[TEXT], is_error=True)


class User(BaseModel):
    id: int


async def result_of(hint, value):
    service = Service()

    async def give():
        if isinstance(value, Exception):
            raise value
        return value

    give.__annotations__ = {} if hint is ... else {"return": hint}
    service.tool(give)
    async with Access(service) as access:
        return await access.call("give")


@pytest.mark.parametrize(
    "value",
    [
        FAILED,
        FAILED.model_dump(by_alias=True),
        ToolResult("Declined.", is_error=True),
        types.ErrorData(code=-32000, message="Declined."),
        fastmcp.exceptions.ToolError("Declined."),
        mcpserver.exceptions.ToolError("Declined."),
        MCPError(types.INVALID_PARAMS, "Declined."),
    ],
)
async def test_an_sdk_s_failure_is_a_business_failure(value):
    for hint in (..., types.CallToolResult, ToolResult | User, dict[str, Any], str):
        result = await result_of(hint, value)
        assert (result.code, result.message) == (50001, "Declined.")


@pytest.mark.parametrize(
    ("hint", "value", "data", "content"),
    [
        (types.CallToolResult, types.CallToolResult(content=[TEXT]), {"result": "Declined."}, []),
        (ToolResult, ToolResult("Declined.", {"id": 1}), {"id": 1}, [TEXT_BLOCK]),
        (Annotated[ToolResult, User], ToolResult(structured_content={"id": 1, "salt": 2}), {"id": 1}, []),
        (User | ToolResult, {"id": 1, "salt": 2}, {"id": 1}, []),
        (User | ToolResult, ToolResult(structured_content={"next": 2}), {"next": 2}, []),
        (list[types.ContentBlock], [TEXT], {"result": "Declined."}, []),
        (Image, Image(data=b"png"), {}, [IMAGE_BLOCK]),
        (..., mcpserver.Image(data=b"png"), {}, [IMAGE_BLOCK]),
        (..., ["Declined.", Image(data=b"png")], {"result": "Declined."}, [TEXT_BLOCK, IMAGE_BLOCK]),
        (list, ["Declined.", Image(data=b"png")], ["Declined."], [TEXT_BLOCK, IMAGE_BLOCK]),
        (User, Reply({"id": 1}, [TEXT, Image(data=b"png")]), {"id": 1}, [TEXT_BLOCK, IMAGE_BLOCK]),
    ],
)
async def test_an_sdk_s_result_becomes_data_and_content(hint, value, data, content):
    result = await result_of(hint, value)
    assert (result.unwrap(), result.content) == (data, content)


async def test_a_time_out_of_the_sdk_s_client_stays_a_crash():
    result = await result_of(..., MCPError(types.REQUEST_TIMEOUT, "Timed out."))
    assert (result.error.reason, result.error.executed) == ("tool_crashed", "unknown")


async def test_audio_and_files_become_blocks():
    result = await result_of(..., [Audio(data=b"wav"), File(data=b"pdf", format="pdf")])
    assert [block["type"] for block in result.content] == ["audio", "resource"]


class Holder(BaseModel):
    answer: Any


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (..., {"answer": FAILED}),
        (..., [FAILED]),
        (..., Reply(FAILED)),
        (..., Holder(answer=FAILED)),
        (..., types.InputRequiredResult(request_state="1")),
        (dict[str, Any], {"answer": [TEXT]}),
        (dict[str, types.CallToolResult], {"answer": FAILED}),
        (Holder, Holder(answer=FAILED)),
    ],
)
async def test_an_sdk_s_object_that_cannot_be_converted_is_refused(hint, value):
    result = await result_of(hint, value)
    assert result.error.reason == "invalid_output" and "ToolError" in result.message


async def test_a_handler_s_sdk_result_is_no_success():
    async def handler(arguments, ctx):
        return FAILED

    async with Access(service_of(Tool(name="charge", handler=handler))) as access:
        assert not (await access.call("charge")).success


def tenant_of():
    return "acme"


@pytest.mark.parametrize(
    ("hint", "default", "advice"),
    [
        (str, dependencies.Depends(tenant_of), "functools.partial"),
        (dict, dependencies.CurrentHeaders(), "functools.partial"),
        (str, dependencies.TokenClaim("sub"), "functools.partial"),
        (str, fastapi.Depends(tenant_of), "functools.partial"),
        (str, fastapi.Header(), "functools.partial"),
        (Annotated[str, fastapi.Security(tenant_of)] | None, None, "functools.partial"),
        (TypeAliasType("Tenant", Annotated[str, fastapi.Depends(tenant_of)]), "", "functools.partial"),
        (Annotated[str, mcpserver.Resolve(tenant_of)], "", "functools.partial"),
        (fastmcp.Context, None, "from toolwire import Context"),
        (mcpserver.Context | None, None, "from toolwire import Context"),
        (mcpserver.Context[dict, Any], None, "from toolwire import Context"),
        (pydantic_ai.RunContext[int], None, "from toolwire import Context"),
        (fastapi.Request, None, "from toolwire import Context"),
    ],
)
def test_a_parameter_that_another_framework_injects_is_refused(hint, default, advice):
    def orders(tenant=default): ...

    orders.__annotations__ = {"tenant": hint}
    with pytest.raises(ConfigError, match=f"parameter 'tenant' .*{advice}"):
        Service().tool(orders)


def orders(tenant: str, status: str, region: Annotated[str, fastapi.Depends(tenant_of)] = "") -> str:
    """List orders."""
    return f"{tenant} {status} {region}"


def traced(function):
    return functools.wraps(function)(lambda *arguments, **keywords: function(*arguments, **keywords))


class Shop:
    def orders(self, tenant: str, status: str, region: str) -> str:
        """List orders."""
        return f"{tenant} {status} {region}"

    __call__ = own = functools.partialmethod(orders, tenant="acme", region="east")


@pytest.mark.parametrize(
    "function",
    [
        functools.partial(orders, tenant="acme", region="east"),
        functools.partial(functools.partial(orders, "acme"), region="east"),
        functools.update_wrapper(functools.partial(orders, "acme", region="east"), orders),
        traced(functools.partial(traced(orders), tenant="acme", region="east")),
        functools.partial(Shop().orders, "acme", region="east"),
        Shop().own,
        Shop(),
    ],
)
async def test_what_a_partial_binds_is_neither_published_nor_replaceable(function):
    service = Service()
    service.tool(name="orders")(function)
    async with Access(service) as access:
        [tool] = await access.list_tools()
        assert (tool.description, tool.input_schema["properties"]) == (
            "List orders.",
            {"status": {"type": "string"}},
        )
        assert (await access.call("orders", {"status": "open"})).data == {"result": "acme open east"}
        assert (
            await access.call("orders", {"status": "open", "tenant": "other"})
        ).error.error_field == "tenant"
