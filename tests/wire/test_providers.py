"""Schemas, names and keys on their way to a provider and back."""

import json

import pytest
from jsonschema import Draft202012Validator

from benchmarks.bfcl_exports import MODES, broken_rules, functions
from toolwire.core.tool import ToolInfo
from toolwire.wire.names import legal_name
from toolwire.wire.providers import Exports

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
CITY, DAYS, STOPS = map(legal_name, ("城市", "天数", "途经"))


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def exported(schema, strict=False):
    """The schema shown, whether it is strict, and the way back."""
    tool = ToolInfo(name="tool", input_schema=schema)
    exports = Exports([tool])
    [(_, shown, is_strict)] = functions("openai", exports.definitions("openai", strict=strict))
    return shown, is_strict, lambda arguments: exports.restore(tool, arguments)


TREE = record(["城市"], 城市=TEXT, 天数=WHOLE, 途经={"type": "array", "items": {"$ref": "#"}})
CAT = record(["kind"], kind={"const": "cat"}, lives=WHOLE)
DOG = record(
    ["kind", "bark"], kind={"const": "dog"}, bark=TEXT, lives={"type": ["integer", "null"], "default": None}
)

# A schema, a call as the tool takes it, as a model sends it, and as strict mode does (None: it cannot).
CASES = {
    "recursive, with Chinese keys": (
        TREE,
        {"城市": "a", "途经": [{"城市": "城市"}]},
        {CITY: "a", STOPS: [{CITY: "城市"}]},
        {CITY: "a", DAYS: None, STOPS: [{CITY: "城市", DAYS: None, STOPS: None}]},
    ),
    "a reference through a key": (
        record(城市=TEXT, to={"$ref": "#/properties/%E5%9F%8E%E5%B8%82"}),
        {"to": "a"},
        {"to": "a"},
        {CITY: None, "to": "a"},
    ),
    "a reference at the root": (
        {"$ref": "#/definitions/行程", "definitions": {"行程": record(["城市"], 城市=TEXT)}},
        {"城市": "a"},
        {CITY: "a"},
        {CITY: "a"},
    ),
    "a reference outside $defs": (
        record(a={"$ref": "#/components/A"}) | {"components": {"A": record(城市=TEXT)}},
        {"a": {"城市": "a"}},
        {"a": {CITY: "a"}},
        {"a": {CITY: "a"}},
    ),
    "an anchor": (
        record(a={"$ref": "#n"}) | {"$defs": {"n": WHOLE | {"$anchor": "n"}}},
        {},
        {},
        {"a": None},
    ),
    "allOf at the root": (
        {"allOf": [record(["a"], a=TEXT), record(a={"minLength": 1}, 天数=WHOLE)]},
        {"a": "a", "天数": 1},
        {"a": "a", DAYS: 1},
        {"a": "a", DAYS: 1},
    ),
    "a union at the root": (
        {"oneOf": [record(["城市"], 城市=TEXT), record(["天数"], 天数=WHOLE)]},
        {"天数": 1},
        {DAYS: 1},
        {CITY: None, DAYS: 1},
    ),
    "a null that one branch allows": (
        record(a={"oneOf": [CAT, DOG]}, b={"oneOf": [CAT, DOG]}),
        *[{"a": {"kind": "cat"}, "b": {"kind": "dog", "bark": "", "lives": None}}] * 2,
        {"a": {"kind": "cat", "lives": None}, "b": {"kind": "dog", "bark": "", "lives": None}},
    ),
    "dependencies": (
        record(城市=TEXT, 天数=WHOLE)
        | {"dependencies": {"城市": ["天数"]}, "propertyNames": {"maxLength": 2}},
        {"城市": "a", "天数": 1},
        *[{CITY: "a", DAYS: 1}] * 2,
    ),
    "a tuple": (
        record(a={"type": "array", "prefixItems": [TEXT, record(b=WHOLE)], "items": False}),
        *[{"a": ["a", {}]}] * 2,
        {"a": ["a", {"b": None}]},
    ),
    "formats and extensions": (
        record(a={"oneOf": [TEXT | {"format": "phone"}, TEXT | {"format": "email"}], "x-from-context": True}),
        *[{"a": "a@example.com"}] * 3,
    ),
    "properties named as keywords": (
        record(type=TEXT, format=TEXT, **{"x-a": TEXT}),
        {},
        {},
        dict.fromkeys(["type", "format", "x-a"]),
    ),
    "a forbidden property": (record(a=False, b={"enum": ["x", 1]}), {}, {}, {"b": None}),
    "an untyped value": (record(a=True), {"a": None}, {"a": None}, None),
    "an untyped array": (record(a={"type": "array"}), {"a": [1]}, {"a": [1]}, None),
    "a free-form object": (record(a={"type": "object"}), *[{"a": {"键": None}}] * 2, None),
    "a map": (
        record(a={"type": "object", "additionalProperties": record(城市=TEXT)}),
        {"a": {"键": {"城市": "a"}}},
        {"a": {"键": {CITY: "a"}}},
        None,
    ),
    "keys that only a merged part admits": (
        {"allOf": [record(a=TEXT) | {"unevaluatedProperties": True}], "unevaluatedProperties": False},
        *[{"b": 1}] * 2,
        None,
    ),
    "a conditional property": (
        record(a=TEXT) | {"if": {"required": ["a"]}, "then": record(["天数"], 天数=WHOLE)},
        {"a": "a", "天数": 1},
        {"a": "a", DAYS: 1},
        None,
    ),
    "a null that clears": (record(a=TEXT | {"nullable": True}), {"a": None}, {"a": None}, None),
    "a null beside a default": (record(a={"type": ["integer", "null"], "default": 5}), {}, {}, None),
    "a foreign service's invalid schema": (
        record(城市={"type": "日期", "minimum": "3", "pattern": "("}, a={"$ref": "#/$defs/gone"}, b=5),
        {"城市": "a", "a": {}},
        {CITY: "a", "a": {}},
        None,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_every_format_is_legal(case):
    schema = CASES[case][0]
    before = json.dumps(schema)
    for format, strict in MODES:
        tools = Exports([ToolInfo(name="查询.a", input_schema=schema)]).definitions(format, strict=strict)
        assert [broken_rules(*function) for function in functions(format, tools)] == [[]]
    assert json.dumps(schema) == before


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_valid_call_can_be_made_and_maps_back(case, strict):
    schema, meant, plain, padded = CASES[case]
    shown, is_strict, restore = exported(schema, strict)
    assert is_strict == (strict and padded is not None)
    sent = padded if is_strict else plain
    Draft202012Validator(shown).validate(sent)
    assert restore(sent) == meant
    assert restore(json.dumps(sent)) in (meant, json.dumps(meant))


def test_what_is_renamed_or_dropped_is_still_told():
    place = record(["城市"], 城市=TEXT | {"description": "Where", "format": "中文城市名", "maxLength": 9})
    schema = record(to=place | {"default": {"城市": "城市"}, "examples": [{"城市": "a"}]})
    shown = exported(schema)[0]["properties"]["to"]
    assert (shown["required"], shown["default"], shown["examples"]) == ([CITY], {CITY: "城市"}, [{CITY: "a"}])
    assert shown["properties"][CITY]["description"] == '城市: Where (format: "中文城市名")'
    shown = exported(schema, strict=True)[0]["properties"]["to"]
    assert f'default: {{"{CITY}":"城市"}}' in shown["description"]
    assert "maxLength: 9" in shown["anyOf"][0]["properties"][CITY]["description"]
    assert (
        'send one of: {kind="cat", lives?} | {kind="dog", bark, lives?}'
        in exported({"oneOf": [CAT, DOG]})[0]["description"]
    )


def test_an_alias_gives_way_to_a_key_that_is_spelled_like_it():
    keys = ["城市", CITY, "", "a b", "a_b", "k" * 65]
    shown, _, restore = exported(record(**dict.fromkeys(keys, WHOLE)))
    assert not broken_rules("tool", shown, False)
    assert restore({alias: n for n, alias in enumerate(shown["properties"])}) == {
        key: n for n, key in enumerate(keys)
    }


def test_text_is_read_only_where_it_must_be():
    restore = exported(TREE)[2]
    assert restore(f"```json\n{{'{CITY}': 'a', {DAYS}: 2,}}\n```") == {"城市": "a", "天数": 2}
    assert restore({STOPS: json.dumps([{CITY: "a"}])}) == {"途经": [{"城市": "a"}]}
    assert restore({CITY: json.dumps({CITY: "a"})}) == {"城市": json.dumps({CITY: "a"})}
    for unchanged in (f'{{"{CITY}": "a', "[" * 5000, {CITY: "a", "城市": "b"}):
        assert restore(unchanged) == unchanged
    assert exported(record(a=TEXT), strict=True)[2]("{'a': 'null',}") == "{'a': 'null',}"


def test_a_tool_without_parameters_is_strict():
    shown, is_strict, _ = exported({"type": "object", "properties": {}}, strict=True)
    assert (is_strict, shown["additionalProperties"]) == (True, False)


def test_only_strict_modes_nulls_are_dropped():
    schema, sent = record(["a"], a=TEXT, b=TEXT), {"a": None, "b": None, "unknown": None}
    assert exported(schema, strict=True)[2](sent) == {"a": None, "unknown": None}
    assert exported(schema)[2](sent) == sent


def test_names_are_distinct_and_independent_of_order():
    names = ["math.gcd", "math_gcd", "查询", "添加", "9", "n" * 70, "n" * 71, legal_name("添加")]
    tools = [ToolInfo(name=name, id=f"id{n}") for n, name in enumerate([*names, "twin", "twin"])]
    tools.append(ToolInfo(name="id1", id="last"))
    exports = Exports(tools)
    shown = exports.definitions("anthropic")
    assert Exports(tools[::-1]).definitions("anthropic") == shown[::-1]
    assert Exports(tools[:1]).definitions("anthropic") == shown[:1]
    assert exports.definitions("anthropic", only=tools[-2:]) == shown[-2:]
    for tool, definition in zip(tools, shown, strict=True):
        assert not broken_rules(definition["name"], definition["input_schema"], False)
        assert exports.find(definition["name"]) is tool
        assert definition["name"] == tool.name or definition["description"].startswith(tool.name)
    assert [exports.find(word) for word in ("math.gcd", "id2", "twin")] == [tools[0], tools[2], None]
