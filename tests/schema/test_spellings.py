"""Formats, ranges and nested entries as the authors of tools write them. Expectations are model-labelled."""

import functools
import json

import jsonschema
import pytest
from aiohttp import web

from tests.support import echo_tool, http, invoke, item, mock, service_of, serving
from toolwire import Access, ConfigError, tool_from_meta
from toolwire.schema.lint import lint
from toolwire.schema.normalise import normalise
from toolwire.schema.summary import summarise_parameters
from toolwire.wire import function_call, gbz_access, gbz_service, mcp_client, mcp_server
from toolwire.wire.providers.parameters import Parameters


async def echo(arguments, ctx):
    return arguments


def meta_tool(params, **fields):
    return tool_from_meta({"tool_id": "echo", "params_schema": params, **fields}, echo, effect="read")


async def received(tool, values):
    """What the tool gets for each value of its parameter `v`, or `None` where the call is refused."""
    async with Access(service_of(tool)) as access:
        return {value: (await access.call(tool.name, {"v": value})).data.get("v") for value in values}


STAMP = "2026-03-09 08:30:00"
FORMS = [
    ("日期", {"2026年3月9日": "2026-03-09", "2026-02-30": None}),
    ("时间", {"下午3点半": "15:30", STAMP: STAMP, "2026-03-09": None}),
    ("日期时间", {STAMP: "2026-03-09T08:30:00"}),
    ("DateTime", {"2026/3/9 8:30": "2026-03-09T08:30"}),
    ("手机号", {"138 0013 8000": "13800138000", "12345": None}),
    ("手机号码格式", {"13800138000": "13800138000"}),
    ("联系电话", {"010-12345678": "010-12345678"}),
    ("邮箱", {"li@例子.中国": "li@例子.中国", "ｌｉ@example。com": None, "li＠example.com": "li@example.com"}),
    ("E-mail", {"li@example.com": "li@example.com"}),
    ("URL", {"https://a.example/龙井?q=a|b[0]": "https://a.example/龙井?q=a|b[0]", "http://": None,
             "https://a.example/#/p?off=5%#top": "https://a.example/#/p?off=5%#top",
             "https://a.example/a b.pdf": "https://a.example/a%20b.pdf", "https://a.example or so": None}),
    ("yyyy⁃MM⁃dd", {"2026/3/9": "2026-03-09"}),
    ("yyyy-MM-dd HH:mm:ss", {STAMP: STAMP, "2026-03-09T08:30": STAMP, "2026年3月9日 上午8点半": STAMP,
                             "2026-03-09T08:30:00.000": STAMP, "2026-03-09T08:30:00.5": None, "2026-03-09": None,
                             "2026-03-09T08:30:00Z": None, "2026-02-30 08:30:00": None, STAMP + "\n": STAMP}),
    ("YYYY-MM-DD HH:MM:SS", {"2026-3-9 8:30": STAMP}),
    ("%Y-%m-%d %H:%M:%S", {"2026-3-9 8:30": STAMP}),
    ("YYYY-MM-DD HH24:MI:SS", {"2026-3-9 8:30": STAMP}),
    ("2006-01-02 15:04:05", {"2026-3-9 8:30": STAMP}),
    ("日期，格式：yyyyMMdd", {"2026-03-09": "20260309", 20260309: "20260309", "20261309": None}),
    ("yyyy年M月d日", {"2026-03-09": "2026年3月9日", "2026年10月20日": "2026年10月20日"}),
    ("dd/MM/yyyy", {"2026-03-09": "09/03/2026", "03/04/2026": "03/04/2026"}),
    ("yyyy-MM", {"2026年3月": "2026-03", "March 2026": "2026-03", "2026-03-09": None, "2026-13": None}),
    ("HH:mm", {"9:05": "09:05", "09:05:00": "09:05", "09:05:07": None, "0:00": "00:00"}),
    ("yyyy-MM-dd'T'HH:mm:ss.SSSZ", {"2026-03-09T08:30+08:00": "2026-03-09T08:30:00.000+0800", STAMP: None}),
    ("yyyy-MM-dd'T'HH:mm:ss'Z'", {"2026-03-09T07:30+08:00": "2026-03-08T23:30:00Z", STAMP: None}),
]  # fmt: skip


@pytest.mark.parametrize(("name", "expected"), FORMS, ids=[name for name, _ in FORMS])
async def test_formats_are_enforced_and_dates_take_their_form(name, expected):
    expected = expected | {"abc": None}
    assert await received(meta_tool({"v": {"type": "string", "format": name}}), expected) == expected


@pytest.mark.parametrize("name", ["中文城市名", "md", "mm", "ymd", "int64", "dd MMM yyyy"])
async def test_any_other_format_is_a_note(name):
    assert await received(meta_tool({"v": {"type": "string", "format": name}}), ["abc"]) == {"abc": "abc"}


@pytest.mark.parametrize(
    ("bounds", "spellings"),
    [
        ({"minimum": 1, "maximum": 10},
         ["1-10", "1~10", "１～１０", "1 至 10", "1到10天", "1..10", "[1, 10]", "【1，10】", "1 – 10", ">=1, <=10",
          "1≤n≤10", ["1", "10"], {"minimum": 1, "maximum": 10}, "between 1 and 10"]),
        ({"minimum": -40, "maximum": -0.5}, ["-40--0.5", "-40℃~-0.5℃", "[−40, −0.5]", "-40 - -0.5"]),
        ({"exclusiveMinimum": 0, "maximum": 1}, ["(0, 1]", "0<x<=1", "大于0且不超过1"]),
        ({"minimum": 0}, ["[0, +∞)", "[0,)", "≥0", "0及以上", {"min": 0, "max": None}]),
    ],
)  # fmt: skip
def test_ranges(bounds, spellings):
    for span in spellings:
        assert normalise({"type": "number", "range": span}) == {"type": "number"} | bounds, span


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        *(
            ({"type": "integer", "range": span}, "its range")
            for span in ("1-10万", "10-1", "1,000-2,000", "[1,000, 2,000]", "1 000-2 000", {"from": 1})
        ),
        ({"type": "string", "requried": True}, "'required'"),
        ({"type": "strng", "required": True}, "string"),
        ({"type": "string", "required": "maybe"}, "true or false"),
        ({"type": "object", "properties": [{"type": "string"}]}, "name"),
    ],
)
def test_a_rule_that_cannot_be_read_is_not_dropped(entry, cause):
    with pytest.raises(ConfigError, match=f"params_schema.v.*{cause}"):
        meta_tool({"v": entry})
    gbz_access.read_descriptor({"toolId": "t", "toolInputParam": {"v": entry}})  # its own service enforces it


@pytest.mark.parametrize("key", ["Authority", "authorty", "resultSchema", "tool_desc "])
def test_a_misspelt_key_of_a_document_is_not_dropped(key):
    with pytest.raises(ConfigError, match="Did you mean"):
        meta_tool({}, **{key: "admin"})
    assert meta_tool({}, author="li", tool_type="http").id == "echo"


def test_a_range_that_may_be_a_length_is_reported():
    tool = meta_tool({"v": {"type": "string", "range": "6-20"}})
    assert "unread-range" in [finding.rule for finding in lint([tool])]
    assert "6-20" in Parameters(tool).schema["properties"]["v"]["description"]


def test_entries_in_other_words():
    blank = {"enum": [], "range": None, "format": ""}
    tool = meta_tool(
        [
            {"name": "a", "Type": "整数", "required": "是", "min": 1, "default": "2", "unit": "个"} | blank,
            {"name": "b", "type": "List<String>", "required": "false", "enum": ["x", "y", "x"]},
            {"name": "c", "type": "date"},
        ],
        result_schema={"rows": [{"id": "integer", "description": "string"}]},
    )
    assert tool.input_schema["required"] == ["a"]
    assert tool.input_schema["properties"] == {
        "a": {"type": "integer", "minimum": 1, "default": 2, "unit": "个"},
        "b": {"type": "array", "items": {"type": "string", "enum": ["x", "y"]}},
        "c": {"type": "string", "format": "date"},
    }
    assert tool.output_schema["properties"]["rows"]["items"]["required"] == ["id", "description"]


LINE = {
    "qty": {"type": "integer", "required": True, "range": "1~7"},
    "day": {"type": "string", "format": "yyyyMMdd"},
}
ORDER = {
    "phone": {"type": "string", "required": True, "format": "手机号"},
    "lines": {"type": "array", "required": True, "items": {"type": "object", "properties": LINE}},
}
GOOD = {"phone": "13800138000", "lines": [{"qty": 7, "day": "20260309"}]}
BAD = {"phone": "abc", "lines": [{"qty": 8, "day": "abc"}, {}]}
FAULTY = ["phone", "lines[0].qty", "lines[0].day", "lines[1].qty"]


async def test_nested_entries_hold_when_only_the_summary_travels():
    tool = meta_tool(ORDER)
    again = meta_tool(function_call.write_meta(tool)["params_schema"])
    async with serving(service_of(again)) as url:
        good, bad, extra = await invoke(
            url,
            item("echo", GOOD),
            item("echo", BAD),
            item("echo", GOOD | {"lines": [{"qty": 1, "colour": 1}]}),
        )
        listed = (await http(f"{url}/gbz185", {"requestType": 1})).json["toolSyncList"][0]
    assert good["toolOutputParam"] == GOOD
    assert [problem["field"] for problem in bad["errorDetail"]["problems"]] == FAULTY
    assert extra["errorDetail"]["errorField"] == "lines[0].colour"
    assert listed["toolInputParam"]["lines"]["items"]["properties"]["qty"]["range"] == {"min": 1, "max": 7}


async def test_the_client_checks_a_foreign_services_spellings():
    async def foreign(request):
        message = await request.json() if request.can_read_body else {}
        if "toolInvokeList" not in message:
            return web.json_response({"toolSyncList": [{"toolId": "t", "toolInputParam": ORDER}]})
        sent = message["toolInvokeList"][0]["toolInputParam"]
        return web.json_response({"toolResultList": [{"code": 0, "toolOutputParam": sent}]})

    async with mock(foreign) as url, Access(url) as access:
        assert [problem.field for problem in (await access.call("t", BAD)).error.problems] == FAULTY
        assert (await access.call("t", GOOD | {"lines": [{"qty": 7, "day": "2026年3月9日"}]})).data == GOOD


def test_exports_say_the_same_in_standard_keywords():
    tool = meta_tool(ORDER)
    exported = Parameters(tool)
    for schema in (
        exported.schema,
        exported.strict_schema,
        mcp_server.write_tool(tool, strict_output=True)["inputSchema"],
    ):
        validator = jsonschema.Draft202012Validator(schema)
        assert validator.is_valid(GOOD)
        assert not validator.is_valid(GOOD | {"phone": "abc"})
        assert not validator.is_valid(GOOD | {"lines": [{"qty": 7, "day": "2026-03-09"}]})
    assert "pattern" not in tool.input_schema["properties"]["phone"]


def test_a_summary_of_recursive_or_shared_types_is_bounded():
    def pair(name):
        return {"type": "object", "properties": {side: {"$ref": f"#/$defs/{name}"} for side in ("a", "b")}}

    doubling = {f"d{level}": pair(f"d{level + 1}") for level in range(40)} | {"d40": pair("d40")}
    assert len(json.dumps(summarise_parameters(pair("d0") | {"$defs": doubling}))) < 50_000
    tree = gbz_service.write_descriptor(echo_tool(schema=pair("d40") | {"$defs": doubling}))["toolInputParam"]
    assert tree["a"]["properties"]["b"] == {"type": "object", "required": False, "description": ""}


MOMENT = {"type": "string", "format": "date-time"}
ZONED = "2026-03-09T08:30:00+08:00"
IMPORTED = [
    (MOMENT, {ZONED: ZONED, "2026-03-09T08:30+08:00": ZONED, "2026/3/9 8:30 GMT+8": ZONED, STAMP: None,
              "2026-03-09T08:30:00": None, "2026-03-09 08:30:00.25z": "2026-03-09T08:30:00.25Z"}),
    (MOMENT | {"example": "2026-01-01 12:00:00"}, {STAMP: STAMP, "2026-03-09T08:30": STAMP, ZONED: None}),
    (MOMENT | {"example": "2026-01-01T12:00:00"}, {STAMP: "2026-03-09T08:30:00", ZONED: None}),
    (MOMENT | {"example": "2026-01-01T12:00:00.000Z"}, {ZONED: ZONED, STAMP: None}),
    (MOMENT | {"example": "2026-01-01"}, {ZONED: ZONED, "2026/3/9": "2026-03-09"}),
    (MOMENT | {"pattern": "yyyy-MM-dd HH:mm:ss"}, {"2026-03-09T08:30": STAMP}),
    (MOMENT | {"pattern": r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$"}, {"2026-03-09T08:30": STAMP}),
    ({"anyOf": [MOMENT, {"type": "null"}], "examples": ["2026-01-01 12:00:00"]}, {"2026-03-09T08:30": STAMP}),
    ({"type": "string", "format": "date", "example": "2026/01/01"}, {"2026-03-09": "2026/03/09"}),
    ({"type": "string", "format": "date", "example": "01/02/2026"}, {"2026-03-09": "2026-03-09"}),
    ({"type": "string", "format": "time", "example": "09:00:00"}, {"15:30": "15:30:00"}),
    ({"type": "string", "example": "2026-01-01"}, {"today": "today"}),
]  # fmt: skip


@pytest.mark.parametrize(("schema", "expected"), IMPORTED)
async def test_an_imported_date_takes_its_examples_form_or_else_rfc_3339(schema, expected):
    entry = {"name": "t", "inputSchema": {"type": "object", "properties": {"v": schema}}}
    tool = mcp_client.read_tool(entry | {"annotations": {"readOnlyHint": True}}, echo)
    assert await received(tool, expected) == expected


def test_an_imported_schema_that_is_too_deep_costs_only_its_tool():
    schema = functools.reduce(lambda inner, _: {"items": inner}, range(400), MOMENT)
    with pytest.raises(ConfigError, match="nesting"):
        mcp_client.read_tool({"name": "t", "inputSchema": schema}, echo)


async def test_a_missing_zone_is_named():
    entry = {"name": "t", "inputSchema": {"type": "object", "properties": {"v": MOMENT}}}
    async with Access(service_of(mcp_client.read_tool(entry, echo))) as access:
        assert "with its time zone" in (await access.call("t", {"v": STAMP})).message


async def test_a_tools_own_example_narrows_only_a_format_that_refuses_it():
    spaced = {"v": MOMENT | {"format": "日期时间", "example": STAMP}}
    assert await received(meta_tool(spaced, result_schema=spaced), ["2026-03-09T08:30"]) == {
        "2026-03-09T08:30": STAMP
    }
    expected = {ZONED: ZONED, "2026/3/9 8:30": "2026-03-09T08:30:00"}
    assert await received(meta_tool({"v": MOMENT | {"example": "2026-01-01T12:00:00"}}), expected) == expected


def test_repeats_are_listed_once():
    schema = {
        "required": ["a", "a"],
        "enum": [1, 1.0, True, "1", [1], [1]],
        "dependentRequired": {"a": ["b", "b"]},
    }
    assert json.dumps(normalise(schema)) == json.dumps(
        {"required": ["a"], "enum": [1, True, "1", [1]], "dependentRequired": {"a": ["b"]}}
    )
