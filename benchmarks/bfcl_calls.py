"""Every BFCL tool registers, and each valid ground-truth call reaches its handler unchanged but for defaults.

Validity is judged without Toolwire: by the `jsonschema` package, on a translation made here.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from jsonschema import Draft202012Validator

from benchmarks import bfcl
from benchmarks.harness import HOST, BenchmarkError, Options
from benchmarks.report import print_table
from toolwire import ConfigError, Context, Service, Tool, create_app
from toolwire.server.run import Server, listen, url_of
from toolwire.service.hosting import Hosting

Object = dict[str, Any]

TYPES = {"dict": "object", "float": "number", "tuple": "array"}
MESSAGES: dict[str, Callable[[str, str, Object], Object]] = {
    "/gbz185": lambda name, version, arguments: {
        "sessionId": "bfcl",
        "toolInvokeList": [{"toolId": name, "toolVersion": version, "toolInputParam": arguments}],
    },
    "/function-call/invoke": lambda name, version, arguments: {
        "request_id": "bfcl",
        "tool_id": name,
        "version": version,
        "call_params": arguments,
    },
}
UNCHANGED = "Valid, arrived unchanged"
DEFAULTS = "Valid, arrived with defaults added"
FAILED = "Valid, but changed or refused"
REPAIRED = "Invalid, repaired"
REFUSED = "Invalid, refused"
ADMITTED = "Invalid, but arrived invalid"


def run(options: Options) -> None:
    dataset = bfcl.load()
    received: list[Object] = []
    service = _register(dataset, received)
    counts, faults = asyncio.run(_send_all(dataset, service, received))
    print_table(
        f"BFCL: {len(service.catalog.entries())} tools registered in {len(service.catalog.tools())} versions; "
        f"{sum(len(question.calls) for question in dataset.questions)} calls for {len(dataset.questions)} questions",
        ["Ground-truth calls", *MESSAGES],
        [
            [outcome, *(str(counts[route, outcome]) for route in MESSAGES)]
            for outcome in (UNCHANGED, DEFAULTS, FAILED, REPAIRED, REFUSED, ADMITTED)
        ],
    )
    if faults:
        raise BenchmarkError("\n".join([f"{len(faults)} calls went wrong. The first:", *faults[:10]]))


def _register(dataset: bfcl.Dataset, received: list[Object]) -> Service:
    """Each definition of a name is a version, so that a call meets the schema it was written for."""

    async def record(arguments: Object, ctx: Context) -> None:
        received.append(arguments)

    service = Service("bfcl")
    for name, variants in dataset.definitions.items():
        for version, definition in enumerate(variants, 1):
            try:
                service.add(
                    Tool(
                        name=name,
                        version=str(version),
                        description=definition.description,
                        input_schema=definition.parameters,
                        effect="read",
                        handler=record,
                    )
                )
            except ConfigError as error:
                raise BenchmarkError(f"{name} does not register: {error}") from None
    return service


async def _send_all(
    dataset: bfcl.Dataset, service: Service, received: list[Object]
) -> tuple[Counter[tuple[str, str]], list[str]]:
    counts: Counter[tuple[str, str]] = Counter()
    faults = []
    async with _serving(service) as url, aiohttp.ClientSession(url) as session:
        for question in dataset.questions:
            tool = question.tool
            version = str(dataset.definitions[tool.name].index(tool) + 1)
            schema = _standard(tool.parameters)
            for route, message in MESSAGES.items():
                for sent in question.calls:
                    received.clear()
                    async with session.post(route, json=message(tool.name, version, sent)) as response:
                        answer = await response.text()
                    outcome = _judge(schema, sent, received[0] if received else None)
                    counts[route, outcome] += 1
                    if outcome in (FAILED, ADMITTED):
                        faults.append(f"{question.id} at {route}: sent {sent}, got {received or answer}")
    return counts, faults


@asynccontextmanager
async def _serving(service: Service) -> AsyncIterator[str]:
    """In this process, so that what the handler receives is seen with its Python types."""
    service.host(Hosting())
    server = Server(create_app(service))
    with listen(HOST, 0) as listener:
        url = url_of(listener)
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield url
        finally:
            server.stop()
            await task


def _standard(schema: Object) -> Object:
    schema = dict(schema)
    if (name := schema.pop("type", "any")) != "any":
        schema["type"] = TYPES.get(name, name)
    if "properties" in schema:
        schema["properties"] = {key: _standard(member) for key, member in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = _standard(schema["items"])
    return schema


def _judge(schema: Object, sent: Object, arrived: Object | None) -> str:
    is_valid = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER).is_valid
    if not is_valid(sent):
        return REFUSED if arrived is None else REPAIRED if is_valid(arrived) else ADMITTED
    if not _kept(schema, sent, arrived) or not is_valid(arrived):
        return FAILED
    return UNCHANGED if arrived == sent else DEFAULTS


def _kept(schema: Object, sent: Any, arrived: Any) -> bool:
    """Equal in value and type, but for declared defaults and for 30.0 arriving as the integer 30."""
    if isinstance(sent, dict) and isinstance(arrived, dict):
        fields = schema.get("properties", {})
        defaults = {name: member["default"] for name, member in fields.items() if "default" in member}
        expected = {name: value for name, value in defaults.items() if name in arrived} | sent
        return expected.keys() == arrived.keys() and all(
            _kept(fields.get(name, {}), value, arrived[name]) for name, value in expected.items()
        )
    if isinstance(sent, list) and isinstance(arrived, list):
        return len(sent) == len(arrived) and all(
            _kept(schema.get("items", {}), *pair) for pair in zip(sent, arrived, strict=True)
        )
    whole = schema.get("type") == "integer" and (type(sent), type(arrived)) == (float, int)
    return sent == arrived and (whole or type(sent) is type(arrived))
