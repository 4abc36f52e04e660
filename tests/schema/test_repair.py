"""Expectations here and in the docs' tables are model-labelled."""

import json

import pytest

from tests.support import ROOT, echo_tool, exactly, service_of
from toolwire import Access

REFUSED = object()


async def call(schema, arguments, **options):
    async with Access(service_of(echo_tool(schema=schema, **options))) as access:
        return await access.call("echo", arguments)


async def call_with(schema, value):
    return await call({"type": "object", "properties": {"v": schema}, "required": ["v"]}, {"v": value})


def rows(heading):
    section = (ROOT / "docs" / "repair.md").read_text("utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")][1:]
    return [
        [cell.strip().removeprefix("`").removesuffix("`") for cell in line.split("|")[1:-1]] for line in lines
    ]


ONE_STRING = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}


@pytest.mark.parametrize(("rule", "schema", "sent", "received"), rows("Values"))
async def test_documented_repairs(rule, schema, sent, received):
    result = await call_with(json.loads(schema), json.loads(sent))
    assert exactly(result.unwrap()["v"]) == exactly(json.loads(received))
    assert [fix.rule for fix in result.corrections] == [rule]


@pytest.mark.parametrize(("rule", "sent"), rows("Raw text"))
async def test_documented_raw_text(rule, sent):
    result = await call(ONE_STRING, sent)
    assert (result.data, [fix.rule for fix in result.corrections]) == ({"a": "x"}, [rule])


@pytest.mark.parametrize(("why", "schema", "sent"), rows("Never repaired"))
async def test_documented_refusals(why, schema, sent):
    result = await call_with(json.loads(schema), json.loads(sent))
    assert (result.code, result.error.error_field[0], result.error.executed) == (40001, "v", "no")


SPELLINGS = {
    "date": {
        "2025-11-20": [
            "2025.11.20", "2025 11 20", "20251120", "11/20/2025", "20.11.2025", "2025年 11月 20号", "2025年11月20",
            "Nov 20, 2025", "20th of November 2025", "20-Nov-2025", "Thursday, November 20, 2025", "2025–11–20",
            "2025年11月20日（周四）", "2025-11-20\u200b", "２０２５／１１／２０", "2025、11、20", "2025·11·20",
            "2025年11月20日。", "2025.11.20.", "二〇二五年十一月廿日", "二〇二五年十一月二十",
        ],
        "2025-05-05": ["5/5/2025"],
        None: ["25/11/20", "2025-13-01", "2025/20/11", "2025-11", "1763435005", "2025-11-20 00:00", "20250230"],
    },
    "time": {
        "09:05": ["9:05", "9点05分", "9时5分", "上午九点零五分", "9:05 a.m.", "09h05", "0905"],
        "14:00": ["14点", "14时整", "下午两点", "2 PM", "2pm", "下午14:00"],
        "00:30": ["12:30 AM", "凌晨0点半"],
        "12:15": ["中午12点一刻", "12:15 pm"],
        "09:05:07": ["9:5:7", "9点5分7秒"],
        "10:00+08:00": ["10:00+0800", "10:00 GMT+8", "10:00+08"],
        "23:05": ["夜里11点05", "晚上十一点零五", "23:05分"],
        "10:30": ["10点半钟"],
        "10:00:00-05:00": ["10:00:00 -0500", "10:00:00−05:00"],
        None: ["14:00–16:00", "14：00－16：00", "14:00:00–16:00", "九点五", "夜里12点",
               "24:00", "25点", "10", "10.30", "晚上12点", "13:00 am", "9点5", "10:60",
               "10:00-11:00 pm", "9:00-10:00"],
    },
    "date-time": {
        "2025-11-20T10:00": ["2025-11-20 10:00", "2025/11/20 10:00", "2025年11月20日上午10点", "2025-11-20t10:00",
                             "10:00 2025-11-20", "10:00 AM, Nov 20, 2025", "202511201000"],
        "2025-11-20T10:00:00": ["Thu Nov 20 10:00:00 2025"],
        "2025-11-20T10:30:00Z": ["20251120T103000Z", "2025-11-20 10:30:00 UTC", "Thu, 20 Nov 2025 10:30:00 GMT"],
        "2025-11-20T10:30:00.120+08:00": ["2025-11-20 10:30:00,120+0800"],
        None: ["2025-11-20 10", "03/04/2025 10:00", "10:00", "2025-11-20T25:00", "1763435005",
               "2025年11月20日 14:00:00-16:00", "10:00 03/04/2025", "Thu Nov 20 10:00:00 CST 2025"],
    },
}  # fmt: skip


@pytest.mark.parametrize("name", SPELLINGS)
async def test_spellings_of_dates_and_times(name):
    expected = {sent: iso for iso, spellings in SPELLINGS[name].items() for sent in spellings}
    schema = {"type": "string", "format": name}
    assert {sent: (await call_with(schema, sent)).data.get("v") for sent in expected} == expected


INTEGERS = {"type": "array", "items": {"type": "integer"}}
PETS = {
    "oneOf": [
        {"properties": {"kind": {"const": "cat"}, "tag": {"type": "integer"}}, "required": ["kind"]},
        {"properties": {"kind": {"const": "dog"}, "tag": {"type": "boolean"}}, "required": ["kind"]},
    ],
    "type": "object",
}


@pytest.mark.parametrize(
    ("schema", "sent", "received"),
    [
        ({"type": "integer"}, "09", 9),
        ({"type": "integer"}, "6.0", 6),
        ({"type": "integer"}, "1.0000000000000000001", REFUSED),
        ({"type": "integer"}, "²", REFUSED),
        ({"type": "number"}, "NaN", REFUSED),
        ({"type": "number"}, 30.0, 30.0),
        ({"type": "string"}, True, REFUSED),
        ({"type": "boolean"}, 1, REFUSED),
        ({"type": "string", "format": "date"}, 20251120, REFUSED),
        ({"type": "string", "maxLength": 3}, " abc ", REFUSED),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [{"type": "integer"}, {"type": "number"}]}, "6.0", 6),
        ({"anyOf": [{"type": "integer"}, INTEGERS]}, "5", REFUSED),
        ({"anyOf": [INTEGERS, {"type": "null"}]}, [1.0, "2"], [1, 2]),
        (INTEGERS, "5", [5]),
        (INTEGERS, "[1, 2", REFUSED),
        (INTEGERS, "[1] and 2", REFUSED),
        ({"type": "array", "items": INTEGERS}, [1, 2], REFUSED),
        ({"type": "array", "items": {"type": "string"}}, "null", REFUSED),
        ({"type": "array", "items": {"type": "string"}}, "北京、上海", REFUSED),
        ({"type": "array", "items": {"type": "object"}}, '{"a": 1}', REFUSED),
        ({"type": "array", "items": {"type": "string"}}, "北京､上海", REFUSED),
        ({"type": "array", "items": {"type": "string"}}, "北京﹐上海", REFUSED),
        ({"maximum": 1}, 2, REFUSED),
        ({"maxLength": 3}, "12345", REFUSED),
        ({"type": "integer"}, 2.0**53, REFUSED),
        ({"format": "phone"}, "1-800-555-0199", REFUSED),
        ({"format": "phone"}, "+1-800-555-0199", "+18005550199"),
        ({"format": "duration"}, "-PT1H0.5S", "-PT1H0.5S"),
        ({"format": "duration"}, "P1DT", REFUSED),
        (PETS, {"kind": "Cat", "tag": "3"}, {"kind": "cat", "tag": 3}),
        (PETS, {"kind": "dog", "tag": "3"}, REFUSED),
        (
            {"if": {"required": ["a"]}, "then": {"properties": {"a": {"type": "integer"}}}},
            {"a": "1"},
            {"a": 1},
        ),
        ({"properties": {"a": {"default": 1}}, "maxProperties": 0}, {}, {}),
    ],
)
async def test_one_reading_or_none(schema, sent, received):
    result = await call_with(schema, sent)
    assert exactly(result.data) == exactly({} if received is REFUSED else {"v": received})


@pytest.mark.parametrize(
    "text",
    [
        'Here it is: {"a": "x"}',
        '{"a": "x", "a": "y"}',
        '{"a": "x"',
        '{"a": "x"} and also {"a": "y"}',
        '{"a": "C:\\dir"}',
        '{"a": "\\ud800"}',
        '{"a": "say "hi" now"}',
        '{"a": "x" "b": 1}',
        '{"a": "x", "b": NaN}',
        "[1]",
        '{"a": "x"} force: false',
        '{"a": "x"} Also,\nforce=false',
        '{"a": "x"}，城市：上海',
        '{"a": "x"}, 2',
    ],
)
async def test_text_without_one_reading_is_refused_whole(text):
    result = await call(ONE_STRING, text)
    assert (result.code, result.error.error_field) == (40001, "")


@pytest.mark.parametrize(
    "prose", ["，请稍等。", ", thanks", " Note: it is as follows: see https://example.com"]
)
async def test_prose_may_follow(prose):
    assert (await call(ONE_STRING, '{"a": "x"}' + prose)).data == {"a": "x"}


async def test_problems_name_every_true_fault_and_no_slip():
    numbers = {name: {"type": "integer"} for name in ("a", "b", "c", "remind")}
    schema = {"type": "object", "properties": numbers, "required": ["c"], "additionalProperties": False}
    result = await call(schema, {"a": "1", "b": "many", "remnd": 1})
    assert [problem.field for problem in result.error.problems] == ["c", "b", "remnd"]
    assert "Did you mean 'remind'?" in result.message


async def test_repair_can_be_turned_off():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    service = service_of(echo_tool("off", schema), echo_tool("on", schema, repair=True), repair=False)
    async with Access(service) as access:
        assert (await access.call("on", {"n": "1"})).data == {"n": 1}
        assert (await access.call("off", {"n": "1"})).error.error_field == "n"
        assert exactly((await access.call("off", '{"n": 1.0}')).data) == '{"n": 1}'


async def test_a_backtracking_pattern_is_bounded_and_keeps_its_meaning():
    schema = {"type": "string", "pattern": r"^(?=.*\d)\w+$"}
    assert [(await call_with(schema, text)).success for text in ("a1", "a", "é1")] == [True, False, False]
    result = await call_with({"not": {"pattern": r"(?=(.*)\1x)"}}, "ab" * 500_000)
    assert result.error.reason == "too_large"


async def test_nested_unions_are_bounded():
    def branch(name):
        return {"type": "object", "properties": {"next": {"$ref": "#"}, name: {"type": "integer"}}}

    value = {"a": "x", "b": "x"}
    for _ in range(100):
        value = {"next": value}
    assert (await call({"anyOf": [branch("a"), branch("b")]}, value)).code == 40001


async def test_nesting_inside_text_meets_the_limit():
    assert (await call(ONE_STRING, "[" * 100_000)).error.reason == "too_large"
    assert (await call_with(INTEGERS, "[" * 500 + "]" * 500)).error.reason == "too_large"
