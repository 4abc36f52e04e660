import pytest

from tests.support import echo_tool, exactly, http, invoke, item, json_lines, service_of, serving
from toolwire import ConfigError, ToolError, tool_from_meta

CASES = json_lines("argument-cases.jsonl")


async def by_function_call(url, case):
    request = {"request_id": "r", "tool_id": case["id"], "call_params": case["arguments"], "trace_id": "t"}
    answer = (await http(f"{url}/function-call/invoke", request)).json
    return (
        {"arguments": answer["data"]}
        if answer["success"]
        else {"refuse": answer["error_detail"]["error_field"]}
    )


async def by_the_standard(url, case):
    [answer] = await invoke(url, item(case["id"], case["arguments"]))
    return (
        {"refuse": answer["errorDetail"]["errorField"]}
        if answer["code"]
        else {"arguments": answer["toolOutputParam"]}
    )


@pytest.mark.parametrize("dialect", [by_function_call, by_the_standard])
async def test_argument_cases(dialect):
    async with serving(service_of(*(echo_tool(case["id"], case["schema"]) for case in CASES))) as url:
        outcomes = {case["id"]: exactly(await dialect(url, case)) for case in CASES}
    assert outcomes == {case["id"]: exactly(case["expect"]) for case in CASES}


META = {
    "tool_id": "tool_001",
    "tool_name": "forecast",
    "tool_desc": "查询天气",
    "version": "1.0.0",
    "params_schema": {
        "city": {"type": "string", "required": True, "description": "城市"},
        "days": {
            "type": "integer",
            "required": False,
            "description": "",
            "range": {"min": 1, "max": 7},
            "default": 1,
        },
    },
    "result_schema": {"days": "integer"},
}


async def forecast(arguments, ctx):
    if arguments["city"] == "无":
        raise ToolError("没有这个城市", reason="no_city", field="city")
    return {"days": arguments["days"] if arguments["city"] != "坏" else "secret"}


async def test_a_tool_declared_by_tool_meta():
    async with serving(service_of(tool_from_meta(META, forecast))) as url:

        async def call(**arguments):
            request = {
                "request_id": "r1",
                "tool_id": "tool_001",
                "call_params": arguments,
                "call_timestamp": 1,
            }
            return (await http(f"{url}/function-call/invoke", request)).json

        [listed] = (await http(f"{url}/function-call/tools")).json
        good, own, off = await call(city="北京", days="3"), await call(city="无"), await call(city="坏")
        malformed = await http(f"{url}/function-call/invoke", {"call_params": {}})
    assert listed["params_schema"] == META["params_schema"]
    assert good.pop("cost_time") >= 0
    assert good == {
        "request_id": "r1",
        "success": True,
        "code": "20000",
        "message": "success",
        "data": {"days": 3},
        "corrections": [{"field": "days", "from": "3", "to": 3, "rule": "text_to_number"}],
    }
    assert (own["code"], own["data"], own["error_detail"]["reason"]) == ("50001", {}, "no_city")
    assert (off["error_detail"]["reason"], "secret" in str(off)) == ("invalid_output", False)
    assert (malformed.status, malformed.json["code"]) == (400, "40001")
    assert "tool_id" in malformed.json["message"]


def test_a_faulty_tool_meta_is_named():
    with pytest.raises(ConfigError, match="version"):
        tool_from_meta(META | {"version": 1}, forecast)
