"""Documents and refusals as Spring, NestJS and .NET write them, and the corners of the specification."""

import json

import pytest
from aiohttp import web

from tests.sources.apis import FORM, INTEGER, TEXT, holding, one, parameter, ref, thing
from toolwire import Code

MULTIPART = "multipart/form-data"
OBJECT = {"type": "object"}
DEFINED = {
    "Count": INTEGER,
    "新增/修改": INTEGER,
    "LocalTime": thing(hour=INTEGER, minute=INTEGER, second=INTEGER, nano=INTEGER),
    "Alias": ref("Missing"),
    "Pet": thing("kind", kind=TEXT) | {"discriminator": {"propertyName": "kind"}},
    "Cat": {"allOf": [ref("Pet"), thing(lives=INTEGER)]},
    "Animal": thing("kind", kind=TEXT) | {"discriminator": {"propertyName": "kind"}, "oneOf": [ref("Dog")]},
    "Dog": {"allOf": [ref("Animal"), thing(tricks=INTEGER)]},
}
# Each is a field's schema, a value that must reach the API, and one that must not.
FIELDS = {
    "undefined": (ref("List"), ["a"], None),
    "undefined items": ({"type": "array", "items": ref("Map«string,object»")}, [{"a": 1}], None),
    "undefined alias": (ref("Alias"), 1, None),
    "unnamed class": (
        {"$ref": "Error-ModelName{namespace='java.time', name='LocalDate'}"},
        "2026-01-02",
        None,
    ),
    "bare name": ({"$ref": "Count"}, 1, "many"),
    "slash in a name": (ref("新增/修改"), 1, "many"),
    "beside a reference": (ref("Count") | {"maximum": 1, "enum": [1]}, 5, "many"),
    "null beside a reference": (ref("Count") | {"nullable": True}, None, "many"),
    "or null": ({"type": "null", "allOf": [ref("Count")]}, 1, "many"),
    "names of numbers": (INTEGER | {"format": "int32", "enum": ["Open", "Closed"]}, "Open", "Lost"),
    "names or null": (INTEGER | {"enum": ["Open"], "nullable": True}, None, 7),
    "names and numbers": ({"type": "number", "enum": [0, "Open"]}, "Open", 1),
    "labelled numbers": (INTEGER | {"enum": ["0 = Open", "1:关闭"]}, 1, 2),
    "numbers in one text": (INTEGER | {"enum": ["0,1"]}, 1, 2),
    "flags": (INTEGER | {"enum": [1, 2], "x-enumFlags": True}, 3, "x"),
    "choices of an object": (OBJECT | {"enum": ["a"]}, "a", "b"),
    "map of anything": (OBJECT | {"additionalProperties": OBJECT}, {"a": "text"}, 5),
    "union as an object": (OBJECT | {"nullable": True, "example": "text"}, "text", None),
    "time of day": (ref("LocalTime"), "09:30", {"hour": 9}),
    "subtype": ({"oneOf": [ref("Pet"), ref("Cat")]}, {"kind": "Cat", "lives": 9}, {"lives": 9}),
    "subtype in a circle": (ref("Animal"), {"kind": "Dog", "tricks": 2}, {"kind": "Dog", "tricks": "x"}),
}


async def test_fields_take_what_their_apis_take(api):
    named = INTEGER | {"enum": [0, 1], "x-enumNames": ["Open", "Closed"]}
    body = thing(named=named, **{name: schema for name, (schema, _, _) in FIELDS.items()})
    async with api(one(requestBody=holding(body), schemas=DEFINED)) as it:
        assert not it.health.skipped
        for name, (_, valid, invalid) in FIELDS.items():
            assert json.loads((await it.sent({name: valid})).body) == {name: valid}
            assert invalid is None or (await it.call({name: invalid})).code is Code.PARAM_ERROR, name
        assert "0 = Open, 1 = Closed" in it.tools["op"].input_schema["properties"]["named"]["description"]


async def test_what_stands_beside_a_reference_counts_from_3_1(api):
    document = one(requestBody=holding(thing(p=ref("Count") | {"maximum": 1})), schemas=DEFINED)
    async with api(document | {"openapi": "3.1.0"}) as it:
        assert (await it.call({"p": 5})).code is Code.PARAM_ERROR


@pytest.mark.parametrize(("name", "is_taken"), [("UserController_create", True), ("create", False)])
async def test_nestjs_writes_object_for_a_union(api, name, is_taken):
    async with api(one(operationId=name, requestBody=holding(thing(nick=OBJECT)))) as it:
        assert (await it.call({"nick": "text"}, name)).success == is_taken


async def test_a_flag_may_be_a_word(api):
    async with api(one(**query({"type": "array"}, required="yes", explode="false"))) as it:
        assert (await it.call()).code is Code.PARAM_ERROR
        assert (await it.sent({"p": [1, 2]})).target == "/x?p=1,2"


def encoded(media_type, **encoding):
    return {"requestBody": {"content": {media_type: {"schema": thing(a={}), "encoding": {"a": encoding}}}}}


def query(schema=TEXT, **more):
    return {"parameters": [parameter("p", "query", schema, **more)]}


FILTERS = {"requestBody": holding(thing(a=TEXT))}
# Each is a method, an operation, arguments, and how its request must end: with the query, or else with the body.
REQUESTS = {
    "no filters": ("post", FILTERS, {}, "{}"),
    "no filters to delete": ("delete", FILTERS, {}, "{}"),
    "no optional record": ("post", {"requestBody": holding(thing("a"))}, {}, ""),
    "no optional list": ("post", {"requestBody": holding({"type": "array"})}, {}, ""),
    "a GET's body": ("get", {"requestBody": holding(thing("a"), required=True)}, {}, ""),
    "a GET's given body": ("get", FILTERS, {"a": "b"}, '{"a":"b"}'),
    "a GET's file": ("get", {"requestBody": holding({}, "image/png")}, {}, ""),
    "undefined body": ("post", {"requestBody": holding(ref("List"))}, {"body": [1]}, "[1]"),
    "undefined base": (
        "put",
        {"requestBody": holding({"allOf": [ref("Base"), thing(a={})]})},
        {"b": 1},
        '{"b":1}',
    ),
    "required beside": (
        "put",
        {"requestBody": holding(ref("Pet") | {"required": ["b"]})},
        {"kind": ""},
        '{"kind":""}',
    ),
    "no paging": ("get", query(thing(page=INTEGER), required=True), {}, ""),
    "empty paging": ("get", query(thing(page=INTEGER), required=True), {"p": {}}, ""),
    "reserved": (
        "get",
        query(allowReserved=True),
        {"p": "a/b:c,d%2F%&e+#中"},
        "?p=a/b:c,d%2F%25%26e%2B%23%E4%B8%AD",
    ),
    "reserved items": (
        "get",
        query({}, allowReserved=True, explode=False),
        {"p": ["a/b", "c,d"]},
        "?p=a/b,c%2Cd",
    ),
    "reserved field": ("post", encoded(FORM, allowReserved=True), {"a": "b/c"}, "a=b/c"),
    "style before type": (
        "post",
        encoded(FORM, style="deepObject", contentType="application/json"),
        {"a": {"b": 1}},
        "a%5Bb%5D=1",
    ),
    "typed part": (
        "post",
        encoded(MULTIPART, contentType="text/csv, text/plain"),
        {"a": "b"},
        '"a"\r\nContent-Type: text/csv\r\n\r\nb\r\n',
    ),
    "typed JSON part": (
        "post",
        encoded(MULTIPART, contentType="application/ld+json"),
        {"a": {}},
        '"a"\r\nContent-Type: application/ld+json\r\n\r\n{}\r\n',
    ),
    "styled part": (
        "post",
        encoded(MULTIPART, explode=True, contentType="application/json"),
        {"a": {"b": 1}},
        '"b"\r\n\r\n1\r\n',
    ),
    "Swashbuckle's part": (
        "post",
        encoded(MULTIPART, style="form"),
        {"a": {}},
        '"a"\r\nContent-Type: application/json\r\n\r\n{}\r\n',
    ),
}


async def test_requests(api):
    document = one(schemas=DEFINED)
    document["paths"] = {
        f"/{number}{{?p}}": {method: {"operationId": f"op{number}", **operation}}
        for number, (method, operation, _, _) in enumerate(REQUESTS.values())
    }
    async with api(document) as it:
        for number, (name, (_, _, arguments, expected)) in enumerate(REQUESTS.items()):
            seen = await it.sent(arguments, f"op{number}")
            body = seen.body.decode().rpartition("name=")[2].partition("--")[0]
            assert seen.target.removeprefix(f"/{number}") + body == expected, name


async def test_additional_operations(api):
    others = {method: {"operationId": method} for method in ("COPY", "CONNECT", "no method")}
    async with api({"openapi": "3.2.0", "paths": {"/x": {"additionalOperations": others}}}) as it:
        assert (await it.sent(name="COPY")).method == "COPY" and it.tools["COPY"].effect == "write"
        assert it.health.skipped.keys() == {"CONNECT", "no method"}


# Each is a refusal, what the caller must be told, and the argument that it must be told of.
REFUSALS = {
    "NestJS": ({"message": ["too young", "no name"], "error": "Bad Request"}, "too young; no name", ""),
    "NestJS filter": ({"statusCode": 400, "message": {"message": ["too young"]}}, "too young", ""),
    "class-validator": (
        {"message": [{"property": "age", "value": "hidden", "constraints": {"min": "too young"}}]},
        "age: too young",
        "age",
    ),
    "nested validator": (
        {"message": [{"property": "pet", "children": [{"property": "age", "constraints": {"a": "old"}}]}]},
        "pet.age: old",
        "pet.age",
    ),
    "Spring Boot": (
        {
            "error": "Bad Request",
            "message": "",
            "path": "/x",
            "errors": [{"field": "age", "rejectedValue": "hidden", "defaultMessage": "太小"}],
        },
        "Bad Request; age: 太小",
        "age",
    ),
    "Spring advice": ({"age": "too young"}, "age: too young", "age"),
    "wrapped map": ({"code": 400, "msg": "参数错误", "data": {"age": "太小"}}, "参数错误; age: 太小", "age"),
    "repeated value": ({"message": "No.", "age": "hidden"}, "No.", ""),
    "JHipster": (
        {"title": "Invalid", "fieldErrors": [{"field": "age", "message": "Min"}]},
        "Invalid; age: Min",
        "age",
    ),
    "ASP.NET Core": (
        {"title": "Invalid", "errors": {"Age": ["Too young.", "Odd."]}},
        "Invalid; age: Too young.; Odd.",
        "age",
    ),
    "System.Text.Json": (
        {"errors": {"$.pet.age": ["Not a number."], "dto": ["Required."]}},
        "pet.age: Not a number.; dto: Required.",
        "pet.age",
    ),
    "Web API 2": (
        {"Message": "Invalid", "ModelState": {"Pet.Age": ["Old."]}},
        "Invalid; pet.Age: Old.",
        "pet.Age",
    ),
    "FluentValidation": ([{"propertyName": "Age", "errorMessage": "Too young."}], "age: Too young.", "age"),
    "Identity": ([{"code": "Short", "description": "Too short."}], "Too short.", ""),
    "ABP": (
        {"error": {"message": "Invalid", "validationErrors": [{"message": "Low", "members": ["age"]}]}},
        "Invalid; age: Low",
        "age",
    ),
    "Django": ({"age": ["Too young."]}, "age: Too young.", "age"),
}


async def test_refusals(api):
    def answer(request):
        return web.json_response(REFUSALS[request.query["p"]][0], status=400)

    async with api(one(requestBody=holding(thing(age={}, pet={})), **query()), answer) as it:
        for name, (_, said, field) in REFUSALS.items():
            error = (await it.call({"p": name})).error
            assert (error.error_msg, error.error_field) == (f"The API answered HTTP 400: {said}", field), name


@pytest.mark.parametrize(("sent", "read"), [("1.10", "1.10"), ('"a"', "a")])
async def test_springs_unquoted_string_stays_text(api, sent, read):
    async with api(
        one(responses={"200": holding(TEXT, "*/*")}), lambda _: web.json_response(text=sent)
    ) as it:
        assert (await it.call()).data == {"result": read}
