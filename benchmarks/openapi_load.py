"""Loading a generated OpenAPI document of 300 operations through the gateway, as JSON and as YAML."""

import asyncio
import json
import random
import socket
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.harness import Options
from benchmarks.report import print_table
from toolwire import Access
from toolwire.gateway.gateway import Gateway

RESOURCES, FIELDS = 100, 20
PROSE = "A sentence that stands in for the long descriptions of a real document. "


def reference(name):
    return {"$ref": f"#/components/schemas/{name}"}


def model(links):
    fields = {f"field{index}": {"type": "string", "description": PROSE * 3} for index in range(FIELDS)}
    return {"type": "object", "properties": fields | {link.lower(): reference(link) for link in links}}


def document():
    """A request reaches five models. Answers refer to one another, so each reaches nearly all of theirs."""
    choose = random.Random(0)
    schemas, paths = {}, {}
    for index in range(RESOURCES):
        parts = [f"Part{index}x{part}" for part in range(4)]
        schemas |= {name: model([]) for name in parts} | {f"New{index}": model(parts)}
        schemas[f"Thing{index}"] = model([f"Thing{other}" for other in choose.sample(range(RESOURCES), 3)])
        paths[f"/things{index}/{{id}}"] = {
            "parameters": [{"name": "id", "in": "path", "schema": {"type": "integer"}}],
            **{method: operation(method, index) for method in ("get", "put", "post")},
        }
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}


def operation(method, index):
    def holding(name):
        return {"content": {"application/json": {"schema": reference(name)}}}

    body = {} if method == "get" else {"requestBody": holding(f"New{index}")}
    return {"description": PROSE * 10, "responses": {"200": holding(f"Thing{index}")}, **body}


async def load(file, port):
    settings = file.with_name("toolwire.toml")
    settings.write_text(f'[sources.api]\nopenapi = "{file.name}"\nbase_url = "http://127.0.0.1:{port}"\n')
    start = time.perf_counter()
    async with Gateway(settings) as service, Access(service) as access:
        seconds = time.perf_counter() - start
        tools = await access.list_tools()
    assert len(tools) == 3 * RESOURCES and all(tool.output_schema for tool in tools)
    return [file.name, f"{file.stat().st_size / 1e6:.1f}", str(len(tools)), f"{seconds:.2f}"]


def run(options: Options) -> None:
    described, rows = document(), []
    texts = {
        "api.json": json.dumps(described, indent=2),
        "api.yaml": yaml.dump(described, Dumper=yaml.CSafeDumper),
    }
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as api:
        for name, text in texts.items():
            (file := Path(folder, name)).write_text(text, encoding="utf-8")
            rows.append(asyncio.run(load(file, api.getsockname()[1])))
    print_table("openapi: a generated document, from file to tools", ["File", "MB", "Tools", "Seconds"], rows)
