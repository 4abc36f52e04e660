import collections
import datetime
import enum
import math
import sqlite3
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

import pytest
from pydantic import (
    BaseModel,
    Field,
    RootModel,
    SkipValidation,
    computed_field,
    field_serializer,
    model_serializer,
    model_validator,
)
from typing_extensions import TypedDict

from tests.support import exactly
from toolwire import Access, Reply, Result, Service

Item = TypeVar("Item")


async def result_of(hint, value):
    service = Service()

    def give():
        return value

    give.__annotations__ = {} if hint is ... else {"return": hint}
    service.tool(give)
    async with Access(service) as access:
        return await access.call("give")


class User(BaseModel):
    id: int

    @model_validator(mode="before")
    @classmethod
    def unchanged(cls, value):
        return value


class StoredUser(User):
    salt: str = "x"


@dataclass
class UserData:
    id: int


@dataclass
class StoredUserData(UserData):
    salt: str = "x"


class UserDict(TypedDict):
    id: int


class Row:
    __slots__ = ("salt",)
    id = property(lambda self: 1)


class Failed(BaseModel):
    why: str


@dataclass
class Team:
    lead: User
    size: int = 2


class Page(BaseModel, Generic[Item]):
    items: list[Item]


class Pair(NamedTuple):
    user: User
    rank: int


def sqlite_row():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    row = database.execute("SELECT 1 AS id, 'x' AS salt").fetchone()
    database.close()
    return row


ROWS = [
    {"id": 1, "salt": "x", "state": object(), "score": math.nan},
    StoredUser(id=1),
    StoredUserData(1),
    SimpleNamespace(id=1, salt="x"),
    Row(),
    collections.namedtuple("Record", "id salt")(1, "x"),
    sqlite_row(),
]
PUBLIC = {"id": 1}


@pytest.mark.parametrize("model", [User, UserData, UserDict])
@pytest.mark.parametrize("row", ROWS, ids=lambda row: type(row).__name__)
async def test_fields_beyond_the_declared_type_are_dropped(model, row):
    for hint, value, data in [
        (model, row, PUBLIC),
        (model | None, row, PUBLIC),
        (Failed | model | str, row, PUBLIC),
        (model, Reply(row, [{"type": "text", "text": "Found."}]), PUBLIC),
        (model, Result(data=row), PUBLIC),
        (list[model], [row], [PUBLIC]),
        (Sequence[model] | Failed, (found for found in [row]), [PUBLIC]),
        (Iterable[model], iter([row]), [PUBLIC]),
        (tuple[int, model], (2, row), [2, PUBLIC]),
        (Mapping[int, list[model | None]], {7: [row, None]}, {"7": [PUBLIC, None]}),
        (RootModel[list[model]], [row], [PUBLIC]),
        (SkipValidation[model], row, PUBLIC),
        (Page[model], {"items": [row], "query": "x"}, {"items": [PUBLIC]}),
        (Page[model], Page(items=[row]), {"items": [PUBLIC]}),
        (list[Page[model]], [Page[model].model_construct(items=[row])], [{"items": [PUBLIC]}]),
        (Team, Team(row), {"lead": PUBLIC, "size": 2}),
        (Pair, Pair(row, 3), [PUBLIC, 3]),
    ]:
        result = await result_of(hint, value)
        assert (result.message, exactly(result.data)) == ("success", exactly(data)), hint


class Card(BaseModel):
    holder_name: str | None = Field(None, serialization_alias="holderName")
    phone: str
    since: datetime.date | None = None
    note: str = Field("", exclude=True)

    @field_serializer("phone")
    def last_digits(self, phone):
        return f"…{phone[-2:]}"


class Open(BaseModel, extra="allow"):
    id: int


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    owner: str = ""
    chip: str = ""


class Folder(BaseModel):
    children: list["Folder | User"] = []
    owners: list[User] = []

    @computed_field
    def first_owner(self) -> int | None:
        return self.owners[0].id if self.owners else None

    @field_serializer("owners")
    def ids(self, owners) -> list[int]:
        return [owner.id for owner in owners]


class Money(BaseModel):
    cents: int

    @model_serializer
    def as_yuan(self) -> dict[str, float]:
        return {"yuan": self.cents / 100}


CARD = {"holder_name": "Li", "phone": "1234", "since": datetime.date(2025, 1, 2), "note": "x"}
SHOWN = {"holderName": "Li", "phone": "…34", "since": "2025-01-02"}


@pytest.mark.parametrize(
    ("hint", "value", "data"),
    [
        (Card, SimpleNamespace(**CARD), SHOWN),
        (Card, CARD, SHOWN | {"phone": "1234"}),
        (list[Card], [Card(**CARD), SHOWN], [SHOWN, SHOWN]),
        (Open, {"id": 1, "more": 2}, {"id": 1, "more": 2}),
        (User | StoredUser, StoredUser(id=1), {"id": 1, "salt": "x"}),
        (User | StoredUser, {"id": 1, "salt": "x", "other": 2}, {"id": 1, "salt": "x"}),
        (User | dict[str, int], {"id": 1, "other": 2}, {"id": 1, "other": 2}),
        (User | list[int] | None, [1], [1]),
        (
            Annotated[Cat | Dog, Field(discriminator="kind")],
            {"kind": "cat", "owner": "x", "chip": "x"},
            {"kind": "cat"},
        ),
        (
            Folder,
            Folder(children=[StoredUser(id=2)], owners=[User(id=1)]),
            {"children": [{"id": 2}], "owners": [1], "first_owner": 1},
        ),
        (list[Money], [Money(cents=50), {"yuan": 2.0}], [{"yuan": 0.5}, {"yuan": 2.0}]),
    ],
)
async def test_what_the_declared_type_says_of_its_fields_holds(hint, value, data):
    assert exactly((await result_of(hint, value)).unwrap()) == exactly(data)


def circular():
    folder = {"first_owner": None}
    folder["children"] = [folder]
    return folder


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (User, {"salt": "x"}),
        (User, {"id": "1"}),
        (User | Failed, {"salt": "x"}),
        (User | Failed, "text"),
        (list[User], {"id": 1}),
        (Cat, object()),
        (Folder, circular()),
    ],
)
async def test_a_value_that_is_not_of_the_declared_type_is_withheld(hint, value):
    assert (await result_of(hint, value)).error.reason == "invalid_output"


async def test_a_blocking_tool_s_object_is_read_on_its_thread():
    class Lazy:
        id = property(lambda self: threading.get_ident())

    assert (await result_of(User, Lazy())).unwrap() != {"id": threading.get_ident()}


class Loose(BaseModel, extra="allow"):
    value: Any = None


@dataclass
class Measured:
    value: Any


class Bound(enum.Enum):
    NONE = math.inf


@pytest.mark.parametrize("number", [math.nan, -math.inf, Bound.NONE])
async def test_nan_and_infinity_never_become_null(number):
    for hint, value in [
        (dict[str, Any], {"a": number}),
        (dict[str, object] | None, {"a": [(number,)]}),
        (list[Any], [{number}]),
        (Iterable[Any], iter([number])),
        (dict[str, int | None], {"a": number}),
        (dict[str, int | None], {"a": Loose(value=number)}),
        (dict[str, Any], {"a": Loose(value=[number])}),
        (dict[str, Any], Reply({"a": number})),
        (Loose, Loose(value=number)),
        (Loose, Loose(other=number)),
        (Loose, {"value": number}),
        (list[Measured], [Measured(number)]),
        (..., Loose(value=number)),
        (..., [Measured(Loose(value={"a": number}))]),
    ]:
        result = await result_of(hint, value)
        assert result.error and result.error.reason == "invalid_output", (hint, value)
    assert (await result_of(Loose, Loose(value=[None, "NaN"]))).data == {"value": [None, "NaN"]}
