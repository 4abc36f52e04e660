"""One backend of each kind behind a gateway. Its tool `say` answers with the JSON text that it is given."""

import json
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support import mock, serving, write
from toolwire import Access
from toolwire.gateway.gateway import Gateway

REMOTE_KINDS = ["openapi", "mcp", "mcp-stream", "gbz185"]
ARGUMENTS = {"type": "object", "properties": {"text": {"type": "string"}}}
PYTHON = """
import json
from toolwire import Service, Tool
async def say(arguments, ctx):
    return json.loads(arguments["text"])
service = Service()
service.add(Tool(name="say", id="s.say", handler=say, output_schema={schema!r}))
"""


def holding(schema, media_type="application/json"):
    return {"content": {media_type: {"schema": schema}}}


def document(schema=None, method="post", **operation):
    operation = {"operationId": "say", "responses": {"200": holding(schema or {})}, **operation}
    return {"openapi": "3.0.3", "paths": {"/say": {method: operation}}}


def raw(text, content_type="application/json"):
    return web.Response(text=text, content_type=content_type)


class Opened:
    def __init__(self, service, access, url):
        self.service, self.access, self.url, self.health = service, access, url, service.sources[0]

    async def say(self, answer, **options):
        text = answer if isinstance(answer, str) else json.dumps(answer)
        return await self.access.call("s.say", {"text": text}, **options)

    async def call(self, arguments=None, **options):
        return await self.access.call("s.say", arguments or {}, **options)


@asynccontextmanager
async def gateway(folder, settings):
    file = write(folder / "toolwire.toml", f"[sources.s]\n{settings}")
    async with Gateway(file) as service, serving(service) as url, Access(url, retries=1) as access:
        yield Opened(service, access, url)


@asynccontextmanager
async def api(folder, described, handler, settings=""):
    (folder / "api.json").write_text(json.dumps(described))
    async with (
        mock(handler) as url,
        gateway(folder, f'openapi = "api.json"\nbase_url = "{url}"\n{settings}') as opened,
    ):
        yield opened


def mcp_server(on_call, tool=None, *, streams=False):
    """`on_call(request, arguments)` gives the JSON text of a result's fields."""

    async def handle(request):
        asked = await request.json()
        if asked["method"] == "tools/call":
            fields = await on_call(request, asked["params"].get("arguments", {}))
        else:
            listed = {"tools": [{"name": "say", "inputSchema": ARGUMENTS, **(tool or {})}]}
            fields = json.dumps({"supportedVersions": ["2026-07-28"], "capabilities": {}, **listed})[1:-1]
        result = f'{{"resultType": "complete", "ttlMs": 0, "cacheScope": "private", {fields}}}'
        body = f'{{"jsonrpc": "2.0", "id": {json.dumps(asked["id"])}, "result": {result}}}'
        return raw(f": hello\r\n\r\ndata: {body}\r\n\r\n", "text/event-stream") if streams else raw(body)

    return handle


def gbz185_service(on_call, tool=None):
    """`on_call(request, arguments)` gives the JSON text of a result item's fields."""

    async def handle(request):
        if request.method == "GET":
            return web.Response(status=404)
        if "requestType" in (asked := await request.json()):
            return web.json_response({"toolSyncList": [{"toolId": "say", **(tool or {})}]})
        fields = await on_call(request, asked["toolInvokeList"][0]["toolInputParam"])
        return raw(f'{{"toolResultList": [{{"toolId": "say", {fields}}}]}}')

    return handle


def saying(prefix=""):
    async def on_call(request, arguments):
        return prefix + arguments["text"]

    return on_call


@asynccontextmanager
async def backend(folder, kind, settings="", schema=None):
    async def answer(request):
        return raw((await request.json())["text"])

    described = {"outputSchema": schema} if schema else {}
    if kind == "python":
        write(folder / "tools.py", PYTHON.format(schema=schema))
        async with gateway(folder, f'python = "tools.py"\n{settings}') as opened:
            yield opened
    elif kind == "openapi":
        async with api(folder, document(schema, requestBody=holding(ARGUMENTS)), answer, settings) as opened:
            yield opened
    else:
        handler = gbz185_service(saying('"code": 0, "toolOutputParam": '), described)
        if kind != "gbz185":
            on_call = saying('"content": [], "structuredContent": ')
            handler = mcp_server(on_call, described, streams=kind == "mcp-stream")
        address = kind.partition("-")[0]
        async with mock(handler) as url, gateway(folder, f'{address} = "{url}"\n{settings}') as opened:
            yield opened
