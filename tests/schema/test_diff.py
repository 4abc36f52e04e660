import pytest

from toolwire.core.tool import ToolInfo
from toolwire.schema.diff import diff

TEXT, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def changes(old, new, side="input"):
    old, new = ([ToolInfo(name="t", **{f"{side}_schema": schema})] for schema in (old, new))
    return [(change.location, change.message, change.breaking) for change in diff(old, new)]


def breaks(old, new, side):
    found = changes(fields(x=old), fields(x=new), side)
    assert found
    return any(breaking for *_, breaking in found)


CAT, DOG = fields(kind={"const": "cat"}, lives=INTEGER), fields(kind={"const": "dog"}, breed=TEXT)


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ({}, TEXT),
        ({"type": "array", "items": TEXT}, {"type": "array", "items": False}),
        (NUMBER, INTEGER),
        ({"anyOf": [TEXT, {"type": "null"}]}, TEXT),
        (TEXT, {"enum": ["a"]}),
        ({"enum": ["a", "b"]}, {"const": "a"}),
        ({"type": "boolean"}, {"const": True}),
        (TEXT, TEXT | {"maxLength": 5}),
        (TEXT, TEXT | {"pattern": "^a"}),
        (TEXT, TEXT | {"format": "date"}),
        (TEXT, TEXT | {"not": {"const": "a"}}),
        (NUMBER | {"minimum": 0}, NUMBER | {"exclusiveMinimum": 0}),
        (INTEGER | {"maximum": 9}, {"allOf": [INTEGER | {"maximum": 9}, {"maximum": 5}]}),
        (NUMBER | {"multipleOf": 0.1}, NUMBER | {"multipleOf": 0.3}),
        ({"type": "array", "items": NUMBER}, {"type": "array", "items": INTEGER}),
        ({"type": "array", "prefixItems": [NUMBER]}, {"type": "array", "prefixItems": [INTEGER]}),
        ({"type": "array"}, {"type": "array", "uniqueItems": True}),
        ({"additionalProperties": NUMBER}, {"additionalProperties": INTEGER}),
        (fields(a=TEXT), fields("a", a=TEXT)),
        (fields(a=TEXT, b=TEXT), fields(a=TEXT, b=TEXT) | {"dependentRequired": {"a": ["b"]}}),
        ({"oneOf": [CAT, DOG]}, CAT),
        ({"anyOf": [fields("a", a=TEXT), fields("b", b=TEXT)]}, fields("a", a=TEXT)),
    ],
)
def test_an_input_may_widen_and_an_output_may_narrow(wide, narrow):
    assert (breaks(wide, narrow, "input"), breaks(narrow, wide, "input")) == (True, False)
    assert (breaks(wide, narrow, "output"), breaks(narrow, wide, "output")) == (False, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"enum": ["a", "b"]}, {"anyOf": [{"const": "b"}, {"const": "a"}]}),
        ({"type": ["string", "null"]}, {"anyOf": [{"type": "null"}, TEXT]}),
        (INTEGER | {"minimum": 1}, INTEGER | {"exclusiveMinimum": 0}),
        (TEXT, TEXT | {"minLength": 0, "title": "Text"}),
        ({"oneOf": [CAT, DOG]}, {"oneOf": [DOG, CAT]}),
    ],
)
def test_another_spelling_is_no_change(old, new):
    assert changes(fields(x=old), fields(x=new)) == []


def test_fields_and_defaults():
    old = fields(gone=TEXT, size=INTEGER | {"default": 1})
    new = fields("due", size=INTEGER | {"default": 2}, due=TEXT, note=TEXT) | {"additionalProperties": False}
    assert changes(old, new) == [
        ("input.gone", "removed", True),
        ("input.size", "default changed from 1 to 2", True),
        ("input.due", "added as required", True),
        ("input.note", "added", False),
        ("input", "undeclared fields are now refused", True),
    ]
    assert [location for location, _, breaking in changes(old, new, "output") if breaking] == ["output.gone"]


@pytest.mark.parametrize("side", ["input", "output"])
def test_a_forbidden_field_is_a_removed_one(side):
    assert changes(fields(x=TEXT), fields(x=False), side) == [(f"{side}.x", "removed", True)]


def tree(name, leaf):
    node = {"$ref": f"#/$defs/{name}"}
    definition = fields(children={"type": "array", "items": {"anyOf": [node, TEXT]}}, value=leaf)
    return fields(root=node, other=TEXT | {"not": node}) | {"$defs": {name: definition}}


def test_recursive_definitions_are_compared_by_content():
    assert changes(tree("Node", NUMBER), tree("Branch", NUMBER)) == []
    assert changes(tree("Node", NUMBER), tree("Branch", INTEGER)) == [
        ("input.other", "the condition 'not' was changed", True),
        ("input.root.value", "type changed from number to integer", True),
    ]


def test_a_union_is_matched_by_its_tags():
    cat = fields(kind={"const": "cat"}, lives=INTEGER | {"maximum": 9})
    assert changes(fields(pet={"oneOf": [DOG, CAT]}), fields(pet=cat)) == [
        ("input.pet", 'no longer allows the form kind="dog"', True),
        ("input.pet.lives", "maximum changed from none to 9", True),
    ]


def test_shared_definitions_do_not_multiply_the_work():
    def ladder(leaf):
        steps = {f"d{n}": fields(**{key: {"$ref": f"#/$defs/d{n + 1}"} for key in "ab"}) for n in range(60)}
        return {"$ref": "#/$defs/d0", "$defs": steps | {"d60": leaf}}

    assert [breaking for *_, breaking in changes(ladder(NUMBER), ladder(INTEGER))] == [True, True]


@pytest.mark.parametrize(
    ("options", "breaking"),
    [
        ({"name": "other"}, True),
        ({"authority": "admin"}, True),
        ({"authority": "finance"}, True),
        ({"authority": "common"}, False),
        ({"effect": "write"}, True),
        ({"effect": "read"}, False),
        ({"output_schema": None}, True),
        ({"description": "Reworded."}, False),
    ],
)
def test_changes_to_the_tool(options, breaking):
    old = {
        "id": "t",
        "name": "t",
        "authority": "sensitive",
        "effect": "idempotent",
        "output_schema": fields(),
    }
    [change] = diff([ToolInfo(**old)], [ToolInfo(**old | options)])
    assert (change.breaking, change.unannounced) == (breaking, breaking)
    assert not any(
        change.unannounced for change in diff([ToolInfo(**old)], [ToolInfo(**old | options, version="2")])
    )


def test_a_removed_tool_is_never_announced():
    found = diff([ToolInfo(name="a")], [ToolInfo(name="b")])
    assert [(change.tool, change.message, change.unannounced) for change in found] == [
        ("a", "removed", True),
        ("b", "added", False),
    ]


def test_a_new_version_does_not_excuse_a_change_to_one_that_is_kept():
    new = [ToolInfo(name="t", authority="admin"), ToolInfo(name="t", version="2.0.0")]
    assert [change.location for change in diff([ToolInfo(name="t")], new) if change.unannounced] == [
        "authority"
    ]
