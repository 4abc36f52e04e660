"""How often `search` finds the right tool, and how long it takes in a large catalog."""

import asyncio
import itertools
import statistics
import time
import zipfile
from collections.abc import Iterable
from typing import Any, NamedTuple

from benchmarks import bfcl
from benchmarks.bfcl import Definition
from benchmarks.harness import BenchmarkError, Options
from benchmarks.report import print_table
from toolwire import Access, Context, Service, Tool
from toolwire.examples import calendar

ANNEX_A = "帮我添加一个明天早上 10 点参加会议的日程"
HELD_OUT = ("parallel", "parallel_multiple", "live_simple", "live_multiple")
"""The ranking was not tuned on these."""
RANKS = (1, 5, 10)
LARGE = 10_000


class Category(NamedTuple):
    name: str
    tools: list[Definition]
    questions: list[tuple[str, set[str]]]
    """Each with the names of all the tools that it needs."""


def run(options: Options) -> None:
    dataset = bfcl.load()
    questions = [(question.text, {question.tool.name}) for question in dataset.questions]
    categories = [Category("simple_python, multiple", dataset.tools, questions), *map(_held_out, HELD_OUT)]
    print_table(
        "Search: BFCL questions with every needed tool among the first results",
        ["Category", "Tools", "Questions", *(f"Top {rank}" for rank in RANKS)],
        [asyncio.run(_recall(category)) for category in categories],
    )
    print(f"Annex A's request: add_schedule is result {asyncio.run(_annex_a_rank(dataset.tools))}")
    print_table(
        f"Search: {LARGE:,} tools (BFCL's, repeated under other names)",
        ["Search", "Count", "Median, ms", "p99, ms"],
        asyncio.run(_latency(categories)),
    )


async def _recall(category: Category) -> list[str]:
    async with Access(_service(map(_tool, category.tools))) as access:
        found = [
            ([tool.name for tool in await access.search(text, max(RANKS))], needed)
            for text, needed in category.questions
        ]
    shares = [statistics.mean(needed <= set(names[:rank]) for names, needed in found) for rank in RANKS]
    return [category.name, str(len(category.tools)), str(len(found)), *(f"{share:.1%}" for share in shares)]


async def _annex_a_rank(tools: list[Definition]) -> int:
    async with Access(_service(map(_tool, tools)), calendar.service) as access:
        names = [tool.name for tool in await access.search(ANNEX_A)]
    if "add_schedule" not in names:
        raise BenchmarkError(f"Annex A's request found {names}, and not add_schedule.")
    return names.index("add_schedule") + 1


async def _latency(categories: list[Category]) -> list[list[str]]:
    distinct = {tool.name: tool for category in categories for tool in category.tools}.values()
    copies = (_tool(tool, f"team{copy}.") for copy in itertools.count() for tool in distinct)
    service = _service(itertools.islice(copies, LARGE))
    questions = [text for text, _ in categories[0].questions]
    long_questions = [" ".join(questions[start : start + 10]) for start in range(0, len(questions) - 10, 3)]
    async with Access(service) as access:

        async def milliseconds(query: str) -> float:
            began = time.perf_counter()
            await access.search(query)
            return (time.perf_counter() - began) * 1000

        await access.list_tools()
        times = {
            "The first, which builds the index": [await milliseconds(questions[0])],
            "A question": [await milliseconds(text) for text in questions],
            "Ten questions as one": [await milliseconds(text) for text in long_questions],
            "The first after a tool is added": [],
        }
        async with access.updates() as updates:
            for tool, text in zip(copies, questions[:20], strict=False):
                service.add(tool)
                await anext(updates)
                times["The first after a tool is added"].append(await milliseconds(text))
    return [
        [
            name,
            str(len(seconds)),
            f"{statistics.median(seconds):.1f}",
            f"{sorted(seconds)[len(seconds) * 99 // 100]:.1f}",
        ]
        for name, seconds in times.items()
    ]


def _held_out(name: str) -> Category:
    with zipfile.ZipFile(bfcl.wheel_file()) as wheel:
        rows = bfcl.read_rows(wheel, f"BFCL_v4_{name}")
        truths = {
            row["id"]: row["ground_truth"] for row in bfcl.read_rows(wheel, f"possible_answer/BFCL_v4_{name}")
        }
    tools: dict[str, Definition] = {}
    questions = []
    for row in rows:
        for function in row["function"]:
            tools.setdefault(
                function["name"],
                Definition(function["name"], function["description"], function["parameters"]),
            )
        text = "\n".join(message["content"] for message in row["question"][0] if message["role"] == "user")
        questions.append((text, {tool for call in truths[row["id"]] for tool in call}))
    return Category(f"{name} (held out)", list(tools.values()), questions)


def _tool(definition: Definition, prefix: str = "") -> Tool:
    async def unused(arguments: dict[str, Any], ctx: Context) -> None:
        raise NotImplementedError

    return Tool(
        name=prefix + definition.name,
        description=definition.description,
        input_schema=definition.parameters,
        handler=unused,
    )


def _service(tools: Iterable[Tool]) -> Service:
    service = Service("bfcl")
    for tool in tools:
        service.add(tool)
    return service
