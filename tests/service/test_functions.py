import datetime
import enum
import functools
import sys
import types
from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator

from tests.support import echo_tool, exactly
from toolwire import CallError, ConfigError, Context, Limits, Service, Tool, ToolError


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: int
    y: float = 0.5


class Tree(TypedDict):
    label: str
    children: NotRequired[list["Tree"]]


class Stay(BaseModel):
    model_config = ConfigDict(strict=True)
    start: datetime.date
    nights: int = 1

    @field_validator("nights")
    @classmethod
    def not_thirteen(cls, nights):
        if nights == 13:
            raise ValueError("thirteen nights are not offered")
        return nights


async def test_a_function_receives_the_types_it_declared(connect):
    service, received = Service(), []

    @service.tool
    def plan(
        day: datetime.date,
        /,
        colour: Colour,
        point: Point,
        tree: Tree | None,
        stay: Stay,
        ratio: float,
        ctx: Context,
        at: datetime.time = datetime.time(0),
        size: int = Field(3, ge=1),
        sender: Annotated[str, Field(alias="from")] = "nobody",
    ) -> None:
        received.extend([day, colour, point, tree, stay, ratio, ctx.session_id, at, size, sender])

    tree = {"label": "a", "children": [{"label": "b"}]}
    arguments = {
        "day": "2025-11-20",
        "colour": "red",
        "point": {"x": 1},
        "tree": tree,
        "ratio": 2,
        "from": "me",
    }
    result = (
        await (await connect(service))
        .session("s1")
        .call("plan", arguments | {"stay": {"start": "2025-01-02"}})
    )
    assert result.unwrap() == {}
    stay = Stay(start=datetime.date(2025, 1, 2))
    day = datetime.date(2025, 11, 20)
    assert received == [day, Colour.RED, Point(1), tree, stay, 2.0, "s1", datetime.time(0), 3, "me"]
    assert type(received[5]) is float
    assert received[4].model_fields_set == {"start"}


async def test_hints_and_docstring_give_the_schema(connect):
    service = Service()

    async def search(query: str, ctx: Context, order: Literal["new", "old"] = "new") -> int:
        """搜索文章。

        Args：
            query：关键词
            order: The order
                of results.
        """

    assert service.tool(id="s1", version="2.0", effect="read")(search) is search
    [tool] = await (await connect(service)).list_tools()
    assert (tool.id, tool.name, tool.version, tool.description) == ("s1", "search", "2.0", "搜索文章。")
    order = {
        "enum": ["new", "old"],
        "type": "string",
        "description": "The order of results.",
        "default": "new",
    }
    assert tool.input_schema == {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "关键词"}, "order": order},
        "required": ["query"],
        "additionalProperties": False,
    }
    assert tool.output_schema["properties"] == {"result": {"type": "integer"}}


TYPED_CONTEXT = types.GenericAlias(Context, (Point,))


@pytest.mark.parametrize("hint", [TYPED_CONTEXT, TYPED_CONTEXT | None, Annotated[TYPED_CONTEXT, "a note"]])
async def test_a_context_with_a_type_argument_is_injected(connect, hint):
    service = Service()

    @service.tool
    def probe(ctx: hint) -> bool:
        return isinstance(ctx, Context)

    access = await connect(service)
    [tool] = await access.list_tools()
    assert tool.input_schema["properties"] == {}
    assert (await access.call("probe", {})).unwrap() == {"result": True}


async def test_two_types_of_one_name_stay_apart(connect):
    service = Service()
    first, second = create_model("Item", a=(int, ...)), create_model("Item", b=(str, ...))

    @service.tool
    def both(one: list[first], two: list[second]) -> str:
        return f"{one[0].a}{two[0].b}"

    result = await (await connect(service)).call("both", {"one": [{"a": 1}], "two": [{"b": "x"}]})
    assert result.unwrap() == {"result": "1x"}


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        ({"stay": {"start": "0"}}, ["stay.start"]),
        (
            {"stay": {"start": "2025-01-02", "nights": True, "pets": 1}, "x": 1},
            ["stay.nights", "stay.pets", "x"],
        ),
        ({"stay": {"start": "2025-01-02", "nights": 13}}, ["stay.nights"]),
        ({}, ["stay"]),
    ],
)
async def test_invalid_arguments_never_reach_the_function(connect, arguments, fields):
    service, runs = Service(), []

    @service.tool
    def book(stay: Stay):
        runs.append(stay)

    result = await (await connect(service)).call("book", arguments)
    assert (result.code, result.error.reason, result.error.executed) == (40001, "invalid_arguments", "no")
    assert [problem.field for problem in result.error.problems] == fields
    assert not runs


@pytest.mark.parametrize(
    ("hint", "value", "data"),
    [
        (None, None, {}),
        (str, "晴", {"result": "晴"}),
        (str | None, None, {}),
        (int | None, 0, {"result": 0}),
        (list[Point], [Point(1)], [{"x": 1, "y": 0.5}]),
        (list[Point] | None, [], []),
        (Point | str, "far", {"result": "far"}),
        (Point | None, Point(2), {"x": 2, "y": 0.5}),
        (Colour, Colour.RED, {"result": "red"}),
        (Tree, {"label": "a"}, {"label": "a"}),
        (..., (1, datetime.date(2025, 1, 2)), [1, "2025-01-02"]),
        (..., {"result": [1]}, {"result": [1]}),
        (..., Stay(start=datetime.date(2025, 1, 2)), {"start": "2025-01-02", "nights": 1}),
    ],
)
async def test_data_is_an_object_or_an_array(connect, hint, value, data):
    service = Service()

    def give():
        return value

    give.__annotations__ = {} if hint is ... else {"return": hint}
    service.tool(give)
    assert exactly((await (await connect(service)).call("give")).unwrap()) == exactly(data)


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 0)


def circular():
    value = {}
    value["self"] = value
    return value


@pytest.mark.parametrize(
    ("hint", "make"),
    [
        (int, lambda: "secret text"),
        (dict, lambda: "secret text"),
        (list[int], lambda: ["secret text"]),
        (Point, object),
        (..., object),
        (..., lambda: {"x": float("nan")}),
        (dict[str, float | None], lambda: {"x": float("inf")}),
        (..., lambda: "\ud800"),
        (..., lambda: nested(129)),
        (..., lambda: nested(5000)),
        (..., circular),
        (..., lambda: "x" * 20_001),
    ],
)
async def test_bad_output_is_withheld(connect, hint, make):
    service = Service(limits=Limits(result_bytes=20_000))

    def give():
        return make()

    give.__annotations__ = {} if hint is ... else {"return": hint}
    service.tool(give)
    result = await (await connect(service)).call("give")
    assert (result.code, result.error.reason, result.data) == (50003, "invalid_output", {})
    assert "secret" not in repr(result)


@pytest.mark.parametrize(
    "error", [KeyError("secret"), SystemExit("secret"), StopIteration("secret"), TimeoutError()]
)
async def test_a_crash_shows_a_request_id_and_not_its_text(connect, error, caplog):
    service = Service()

    @service.tool
    def crash():
        raise error

    result = await (await connect(service)).call("crash")
    assert (result.code, result.error.reason, result.error.retryable) == (50003, "tool_crashed", False)
    assert result.request_id in result.message and result.request_id in caplog.text
    assert "secret" not in repr(result)


async def test_a_tool_error_is_for_the_model_to_read(connect):
    service = Service()

    @service.tool
    async def pay():
        raise ToolError("余额不足", reason="no_funds", field="amount")

    result = await (await connect(service)).call("pay")
    assert (result.code, result.error.reason, result.error.error_field) == (50001, "no_funds", "amount")
    with pytest.raises(CallError, match="余额不足"):
        result.unwrap()


def takes_anything(**options): ...
def takes_a_module(module: type(sys)): ...
def takes_the_undefined(x: "Missing"): ...  # noqa: F821
def yields():
    yield 1


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda service: service.tool(takes_anything), "name each parameter"),
        (lambda service: service.tool(takes_a_module), "parameter 'module'"),
        (lambda service: service.tool(takes_the_undefined), "Missing"),
        (lambda service: service.tool(yields), "instead of yielding"),
        (lambda service: service.tool(lambda: 1), "name="),
        (lambda service: service.tool("name"), "keywords"),
        (lambda service: service.tool(efect="read"), "Did you mean 'effect'"),
        (lambda service: service.add(echo_tool(effect="reed")), "read, idempotent, write"),
        (lambda service: service.add(echo_tool(version=1.0)), "version must be a string"),
        (lambda service: service.add(echo_tool(timeout=0)), "timeout"),
        (lambda service: service.add(echo_tool(schema={"type": "string"})), "arguments are an object"),
        (
            lambda service: service.add(echo_tool(schema={"properties": {"a": {"type": "strng"}}})),
            "properties/a",
        ),
        (lambda service: service.add(echo_tool("taken", id="other")), "both called 'taken'"),
        (lambda service: service.add(Tool(name="x", handler=None)), "handler"),
    ],
)
def test_a_mistake_is_reported_at_registration(register, message):
    service = Service()
    service.add(echo_tool("taken"))
    with pytest.raises(ConfigError, match=message):
        register(service)


class Lease(BaseModel, strict=True):
    until: list[datetime.date] | list[str]


async def test_a_union_takes_the_branch_that_its_schema_chose(connect):
    service = Service()

    @service.tool
    def kinds(
        day: datetime.date | str, moment: datetime.datetime | datetime.date | int, stay: Lease
    ) -> list[str]:
        return [type(value).__name__ for value in (day, moment, stay.until[0])]

    access = await connect(service)
    for day, moment, expected in [
        ("0", 0, ["str", "int", "str"]),
        ("2025-11-20", "2025-11-20", ["date", "date", "date"]),
        ("20251120", "2025-11-20T00:00", ["str", "datetime", "str"]),
    ]:
        assert (
            await access.call("kinds", {"day": day, "moment": moment, "stay": {"until": [day]}})
        ).data == expected


async def test_durations_and_look_around_pass_through_hints(connect):
    service = Service()

    @service.tool
    def negated(
        span: datetime.timedelta, code: Annotated[str, Field(pattern=r"^(?=a)\w+$")]
    ) -> datetime.timedelta:
        return -span

    access = await connect(service)
    assert (await access.call("negated", {"span": "PT1H1.5S", "code": "ab"})).data == {"result": "-PT1H1.5S"}
    assert (await access.call("negated", {"span": "PT1H", "code": "b"})).error.error_field == "code"
