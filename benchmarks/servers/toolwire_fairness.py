"""Tools that a costly request can be aimed at, and one for a bystander."""

import asyncio
import os
import re
import time
from typing import Annotated, Any

from pydantic import BaseModel, Field

from toolwire import Service, Tool

service = Service("bench")


class Row(BaseModel):
    name: str = ""
    tags: list[str] = []


@service.tool(effect="read")
async def ping() -> int:
    return 1


@service.tool(effect="read")
async def document(characters: int) -> str:
    return "x" * characters


@service.tool
async def save_rows(rows: list[Row]) -> int:
    return len(rows)


@service.tool(effect="read")
async def total(numbers: list[float]) -> float:
    return max(numbers)


@service.tool(effect="read")
async def words(text: Annotated[str, Field(pattern=re.compile("^([a-z]+ ?)+$|^[a-z]+!$"))]) -> int:
    return len(text)


@service.tool(effect="read", timeout=4)
async def hang(seconds: float) -> None:
    await asyncio.sleep(seconds)


@service.tool(effect="read", timeout=4)
def block(seconds: float) -> None:
    time.sleep(seconds)


async def echo(arguments: dict[str, Any], ctx: object) -> Any:
    return arguments


SCHEMAS = {
    "echo": {},
    "unique": {"type": "array", "uniqueItems": True},
    "integers": {"type": "array", "items": {"type": "integer", "minimum": 0}},
    "password": {"type": "string", "pattern": "(?=.*[A-Z])(?=.*[0-9]).{8,}"},
    **{f"crm_list_contacts_{number}": {} for number in range(int(os.environ["BENCH_TOOLS"]))},
}
for name, schema in SCHEMAS.items():
    service.add(Tool(name=name, effect="read", handler=echo, input_schema={"properties": {"v": schema}}))
service.add(Tool(name="write", handler=echo))
