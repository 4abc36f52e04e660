import contextlib
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import exactly, shared
from toolwire import ConfigError, ToolInfo
from toolwire.core.errors import Failure
from toolwire.schema.checker import Checker
from toolwire.schema.normalise import normalise
from toolwire.schema.shape import compile_schema
from toolwire.schema.structure import embed

KEYS = st.sampled_from(["a", "b_c", "bC", "type", "input"])
LEAVES = [
    *({"type": name} for name in ("string", "integer", "number", "boolean", "null")),
    *({"type": "string", "format": name} for name in ("date", "time", "date-time", "phone")),
    {"enum": ["up", "SourceUnavailable", 1]},
    {"type": "string", "pattern": "^[0-9]+$"},
    {"$ref": "#"},
]


def objects(inner):
    return st.fixed_dictionaries(
        {
            "type": st.just("object"),
            "properties": st.dictionaries(KEYS, inner, max_size=3),
            "required": st.lists(KEYS, max_size=1),
            "additionalProperties": st.booleans(),
        }
    )


SCHEMAS = objects(
    st.recursive(
        st.sampled_from(LEAVES),
        lambda inner: (
            objects(inner)
            | st.fixed_dictionaries({"type": st.just("array"), "items": inner})
            | st.dictionaries(
                st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(inner, min_size=1, max_size=3)
            )
        ),
        max_leaves=6,
    )
)
SCALARS = st.sampled_from(
    [
        None,
        True,
        1,
        2.0,
        2.5,
        "",
        "1",
        " ２ ",
        "null",
        "TRUE",
        "down",
        "2025/1/2",
        "9点",
        "[1]",
        "{'a': 1}",
        "x,y",
    ]
)
VALUES = st.dictionaries(
    KEYS,
    st.recursive(
        SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4
    ),
    max_size=2,
)


def checker_for(schema, **options):
    return Checker(ToolInfo(name="t", input_schema=schema), max_depth=128, **options)


@settings(max_examples=600)
@given(SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
def test_valid_values_stay_and_repaired_values_are_valid_and_final(schema, values):
    checker, is_valid = checker_for(schema), compile_schema(schema)
    for value in values:
        sent = exactly(value)
        try:
            received, corrections = checker.check_input(value)
        except Failure as refusal:
            assert not is_valid(value) and refusal.detail.problems
            continue
        assert exactly(value) == sent
        assert is_valid(received)
        assert bool(corrections) != is_valid(value)
        assert corrections or received == value
        again, more = checker.check_input(received)
        assert (exactly(again), more) == (exactly(received), [])


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from([*"{}[]:,'\"\\`“”｛a1. \n#", "null", "/*", "\\u", "\\n", '"a"', "1e999"])).map(
        "".join
    )
)
def test_no_text_raises(text):
    with contextlib.suppress(Failure):
        received, _ = checker_for({"type": "object"}).check_input(text)
        assert json.loads(json.dumps(received, allow_nan=False)) == received


def covers(received, sent):
    """Equal, but for added defaults and whole floats."""
    if isinstance(sent, dict):
        return all(covers(received[key], value) for key, value in sent.items())
    if isinstance(sent, list):
        return all(covers(*pair) for pair in zip(received, sent, strict=True))
    return received == sent and (type(received) is type(sent) or type(sent) is float)


def test_the_json_schema_suite():
    verdicts, wrong = 0, []
    for file in sorted(shared("json-schema-suite").glob("*.json")):
        for group in json.loads(file.read_text("utf-8")):
            schema = normalise(group["schema"])
            try:
                is_valid = compile_schema(schema, validate_formats=False)
            except ConfigError:
                assert "localhost:1234" in json.dumps(group["schema"]), group["description"]
                continue
            inner = (
                embed(schema, "/properties/v")
                if isinstance(schema, dict) and "$id" not in exactly(schema)
                else schema
            )
            if isinstance(inner, dict) and "$id" in exactly(inner):
                inner = {"$id": "https://example.com/case"} | inner
            checker = checker_for({"type": "object", "properties": {"v": inner}, "required": ["v"]})
            for case in group["tests"]:
                verdicts += 1
                sent = {"v": case["data"]}
                try:
                    received, corrections = checker.check_input(sent)
                    untouched = not corrections and covers(received, sent)
                except Failure:
                    untouched = False
                if not is_valid(case["data"]) == untouched == case["valid"]:
                    wrong.append((file.name, group["description"], case["description"]))
    assert wrong == []
    assert verdicts > 1000
