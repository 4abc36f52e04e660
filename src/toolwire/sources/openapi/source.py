"""Reading an API's document, and offering its operations."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NoReturn

import yarl

from toolwire.client.http import parse_url, shown
from toolwire.core.errors import ConfigError, Failure
from toolwire.core.limits import Limits
from toolwire.core.tool import Effect, Tool
from toolwire.core.values import Json
from toolwire.schema.structure import map_subschemas
from toolwire.sources.openapi.backend import Backend, Route
from toolwire.sources.openapi.credentials import Credentials
from toolwire.sources.openapi.document import Document, Entry, Unsupported
from toolwire.sources.openapi.operations import MALFORMED, Reader, template
from toolwire.sources.openapi.syntax import parse
from toolwire.sources.source import Down, Offer

_EFFECTS: dict[str, Effect] = {
    **dict.fromkeys(("GET", "HEAD", "OPTIONS", "QUERY"), "read"),
    **dict.fromkeys(("PUT", "DELETE"), "idempotent"),
}
# Where everything refers to everything, each tool would carry the whole document. So the tools share a budget.
_OUTPUT_SUBSCHEMAS, _MIN_OUTPUT_SUBSCHEMAS = 36_000, 100


class OpenApiSource:
    def __init__(
        self,
        name: str,
        document: Path | str,
        *,
        base_url: str | None,
        headers: Mapping[str, str],
        query: Mapping[str, str],
        ca: str | None,
        limits: Limits,
    ) -> None:
        """`document` is a file or a URL. Raises `ConfigError`."""
        self._name = name
        self._location = document if isinstance(document, Path) else parse_url(document)
        self._base_url = None if base_url is None else parse_url(base_url)
        self._credentials = Credentials(headers, query, self._base_url)
        self._backend = Backend(self._credentials, ca, limits)

    async def run(self, offer: Callable[[Offer], None]) -> NoReturn:
        try:
            async with self._backend.connected():
                raw, url = await self._read()
                offer(await asyncio.to_thread(self._convert, raw, url))
                while True:
                    await asyncio.Event().wait()
        except ConfigError as error:
            raise Down(str(error)) from None

    async def _read(self) -> tuple[bytes, yarl.URL | None]:
        try:
            if isinstance(self._location, Path):
                return await asyncio.to_thread(self._location.read_bytes), None
            url, answer = await self._backend.fetch(self._location, self._base_url)
            if answer.status in (401, 403) and self._base_url is None:
                # Only the document can say where the API is, so its server is trusted with the credentials anyway.
                url, answer = await self._backend.fetch(self._location, self._location)
        except OSError as error:
            raise self._down(f"cannot be read: {error.strerror}") from None
        except Failure as error:
            raise Down(str(error)) from None
        if answer.status != 200:
            raise self._down(f"cannot be fetched: the answer was HTTP {answer.status}")
        return answer.body, url

    def _convert(self, raw: bytes, url: yarl.URL | None) -> Offer:
        try:
            document = Document(parse(raw), url)
        except ValueError as error:
            raise self._down(str(error)) from None
        entries, skipped = document.entries()
        share = max(_MIN_OUTPUT_SUBSCHEMAS, _OUTPUT_SUBSCHEMAS // max(1, len(entries)))
        reader = Reader(document, self._credentials.supplied, share)
        servers = {name: self._server(document, entry) for name, entry in entries.items()}
        home = self._base_url or document.server() or min(filter(None, servers.values()), default=None)
        if home is None:
            raise self._down(f"names no usable server URL. Set base_url in [sources.{self._name}]")
        tools, routes = [], sorted({template(entry.path) for entry in entries.values()})
        for name, entry in entries.items():
            try:
                tools.append(self._tool(name, entry, reader, servers[name], home, routes))
            except Unsupported as reason:
                skipped[name] = str(reason)
            except MALFORMED as error:
                skipped[name] = f"its description is malformed ({error})"
        return Offer(tools, skipped)

    def _server(self, document: Document, entry: Entry) -> yarl.URL | None:
        levels = [level for level in (entry.operation, entry.path_item) if isinstance(level, dict)]
        return self._base_url or document.server(*levels)

    def _tool(
        self,
        name: str,
        entry: Entry,
        reader: Reader,
        server: yarl.URL | None,
        home: yarl.URL,
        routes: list[str],
    ) -> Tool:
        if server is None:
            raise Unsupported("it has no usable server URL. Set base_url")
        if entry.method == "TRACE":
            raise Unsupported("TRACE would echo the configured credentials to its caller")
        operation, effect = reader.read(entry), _EFFECTS.get(entry.method, "write")
        return Tool(
            name=name,
            description=operation.description,
            input_schema=_without_null_defaults(operation.input_schema)
            if entry.method == "PATCH"
            else operation.input_schema,
            output_schema=operation.output_schema,
            effect=effect,
            handler=partial(
                self._backend.call,
                Route(operation.plan._replace(routes=routes), server, home, effect == "write"),
            ),
            fill_defaults=False,
            null_is_absent=entry.method != "PATCH",
            strict_output=False,
        )

    def _down(self, fault: str) -> Down:
        where = self._location if isinstance(self._location, Path) else shown(self._location)
        return Down(f"The document {where} {fault}.")


def _without_null_defaults(schema: Json) -> Json:
    """In a PATCH null clears a field and absence keeps it, so no reader may take the two for the same."""
    if not isinstance(schema, dict):
        return schema
    kept = {keyword: value for keyword, value in schema.items() if (keyword, value) != ("default", None)}
    return map_subschemas(kept, _without_null_defaults)
