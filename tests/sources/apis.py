"""An OpenAPI source before a mock API, and the parts of documents."""

import json
from contextlib import asynccontextmanager
from typing import NamedTuple

import pytest
from aiohttp import web

from tests.support import mock
from toolwire import Access
from toolwire.gateway.gateway import Gateway

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
FORM = "application/x-www-form-urlencoded"
SECRETS = 'headers = { Authorization = "Bearer t0ken-value" }\nquery = { api_key = "k3y/value" }'


class Seen(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes


class Api:
    def __init__(self, access, health, tools):
        self.access, self.health, self.seen = access, health, []
        self.tools = {tool.id.removeprefix("api."): tool for tool in tools}

    async def call(self, arguments=None, name="op"):
        return await self.access.call(f"api.{name}", arguments or {})

    async def sent(self, arguments=None, name="op"):
        (await self.call(arguments, name)).unwrap()
        return self.seen[-1]


@pytest.fixture
def gateway(tmp_path):
    @asynccontextmanager
    async def open_gateway(document, settings=""):
        if isinstance(document, dict | bytes):
            (tmp_path / "api").write_bytes(
                document if isinstance(document, bytes) else json.dumps(document).encode()
            )
            document = "api"
        (file := tmp_path / "toolwire.toml").write_text(f"[sources.api]\nopenapi = '{document}'\n{settings}")
        async with Gateway(file) as service, Access(service) as access:
            yield Api(access, service.sources[0], await access.list_tools())

    return open_gateway


@pytest.fixture
def api(gateway):
    """A gateway before a mock that records each request."""

    @asynccontextmanager
    async def open_api(document, answer=lambda request: web.json_response({}), settings=""):
        async def handle(request):
            opened.seen.append(Seen(request.method, request.raw_path, request.headers, await request.read()))
            return answer(request)

        async with mock(handle) as url, gateway(document, f"base_url = '{url}'\n{settings}") as opened:
            yield opened

    return open_api


def one(path="/x", method="post", schemas=None, **operation):
    paths = {path: {method: {"operationId": "op", **operation}}}
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas or {}}}


def parameter(name, place, schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def holding(schema, media_type="application/json", **more):
    return {"content": {media_type: {"schema": schema}}, **more}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def thing(*required, **properties):
    return {"type": "object", "properties": properties, "required": required}
