"""The Berkeley Function Calling Leaderboard's tools, questions and ground truth (Apache-2.0).

The data comes from the `bfcl-eval` wheel, which is downloaded once and never installed.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness import REPOSITORY_ROOT, BenchmarkError

VERSION = "2026.3.23"
SETS = ("BFCL_v4_simple_python", "BFCL_v4_multiple")
CACHE = REPOSITORY_ROOT / ".benchmarks_cache"


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    parameters: dict[str, Any]
    """As published, with types such as `dict`, `float`, `tuple` and `any`."""


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    offered: list[Definition]
    tool: Definition
    """The right one of those offered."""
    calls: list[dict[str, Any]]
    """Every set of arguments that the ground truth accepts."""


@dataclass(frozen=True)
class Dataset:
    questions: list[Question]
    definitions: dict[str, list[Definition]]
    """By name, in order of appearance. Questions may define one name differently."""

    @property
    def tools(self) -> list[Definition]:
        """The first definition of each name."""
        return [variants[0] for variants in self.definitions.values()]


def load() -> Dataset:
    questions = []
    with zipfile.ZipFile(wheel_file()) as wheel:
        for name in SETS:
            answers = {row["id"]: row["ground_truth"] for row in read_rows(wheel, f"possible_answer/{name}")}
            questions += [_question(row, answers[row["id"]]) for row in read_rows(wheel, name)]
    definitions: dict[str, list[Definition]] = {}
    for question in questions:
        for definition in question.offered:
            if definition not in (variants := definitions.setdefault(definition.name, [])):
                variants.append(definition)
    return Dataset(questions, definitions)


def wheel_file() -> Path:
    wheel = CACHE / f"bfcl_eval-{VERSION}-py3-none-any.whl"
    if not wheel.exists():
        CACHE.mkdir(exist_ok=True)
        # Moved in whole, so that an interrupted download is not taken for the wheel.
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            options = ["--no-deps", "--only-binary=:all:", "--dest", folder, f"bfcl-eval=={VERSION}"]
            done = subprocess.run(
                [sys.executable, "-m", "pip", "download", *options], capture_output=True, text=True
            )
            if done.returncode:
                raise BenchmarkError(f"pip could not download bfcl-eval {VERSION}:\n{done.stderr.strip()}")
            (Path(folder) / wheel.name).replace(wheel)
    return wheel


def read_rows(wheel: zipfile.ZipFile, name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in wheel.read(f"bfcl_eval/data/{name}.json").splitlines()]


def _question(row: dict[str, Any], truth: list[dict[str, Any]]) -> Question:
    offered = [
        Definition(function["name"], function["description"], function["parameters"])
        for function in row["function"]
    ]
    [answer] = truth
    [(name, arguments)] = answer.items()
    [turn] = row["question"]
    text = "\n".join(message["content"] for message in turn if message["role"] == "user")
    tool = next(definition for definition in offered if definition.name == name)
    return Question(row["id"], text, offered, tool, _readings(arguments))


def _readings(truth: Any) -> list[Any]:
    """In the ground truth each field, at any depth, lists its right values; "" means it may be left out."""
    if isinstance(truth, list):
        return [list(items) for items in itertools.product(*map(_readings, truth))]
    if not isinstance(truth, dict):
        return [truth]
    fields = [
        [
            reading
            for option in (options if isinstance(options, list) else [options])
            for reading in _readings(option)
        ]
        for options in truth.values()
    ]
    return [
        {name: value for name, value in zip(truth, values, strict=True) if value != ""}
        for values in itertools.product(*fields)
    ]
