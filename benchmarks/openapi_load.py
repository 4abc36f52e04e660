"""Time loading a generated OpenAPI document of 300 operations through the gateway, as JSON and as YAML.

python benchmarks/openapi_load.py
"""

import asyncio
import json
import random
import tempfile
import time
from pathlib import Path

import yaml

from toolwire import Access
from toolwire.config.gateway import Gateway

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


async def load(file):
    settings = file.with_name("toolwire.toml")
    settings.write_text(f'[sources.api]\nopenapi = "{file.name}"\nbase_url = "http://127.0.0.1:9"\n')
    start, cpu_start = time.perf_counter(), time.process_time()
    async with Gateway(settings) as service, Access(service) as access:
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
        tools = await access.list_tools()
    assert len(tools) == 3 * RESOURCES and all(tool.output_schema for tool in tools)
    megabytes = file.stat().st_size / 1e6
    print(
        f"{file.suffix[1:]}: {megabytes:.1f} MB, {len(tools)} tools in {seconds:.2f} s ({cpu:.2f} s of CPU)"
    )


def main():
    described = document()
    texts = {
        "api.json": json.dumps(described, indent=2),
        "api.yaml": yaml.dump(described, Dumper=yaml.CSafeDumper),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in texts.items():
            (file := Path(folder, name)).write_text(text, encoding="utf-8")
            asyncio.run(load(file))


if __name__ == "__main__":
    main()
