"""The way into `/console` and `/admin`. Only a service that is asked for them imports Jinja and Starlette."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from toolwire.server.authenticator import Authenticator
from toolwire.server.http import Receive, Scope, Send
from toolwire.service.service import Service

if TYPE_CHECKING:
    from toolwire.server.console.site import Site


class ConsoleRoute:
    def __init__(self, service: Service, authenticator: Authenticator) -> None:
        self._service = service
        self._authenticator = authenticator
        self._site: Site | None = None

    @staticmethod
    def serves(path: str) -> bool:
        return f"{path}/".startswith(("/console/", "/admin/"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._site is None:
            module = await asyncio.to_thread(importlib.import_module, "toolwire.server.console.site")
            self._site = self._site or module.Site(self._service, self._authenticator)
        await self._site(scope, receive, send)
