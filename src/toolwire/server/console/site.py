"""The console's routes: admit, run a page's function, render."""

import inspect
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from toolwire.core.errors import ConfigError
from toolwire.server.authenticator import Authenticator
from toolwire.server.console import admin, calls, overview, releases, sessions, tools, trace, trial, unknowns
from toolwire.server.console.language import LANGUAGES
from toolwire.server.console.rendering import STATIC, render
from toolwire.server.console.threads import off_loop
from toolwire.server.console.visit import Page, Redirect, Refusal, Visit
from toolwire.server.http import Disconnected, Receive, Scope, Send, route_path
from toolwire.service.service import Service
from toolwire.store.database import Unavailable

_ROUTES: dict[tuple[str, str], Callable[[Visit], Page | Redirect | Awaitable[Page]]] = {
    ("GET", ""): overview.show,
    ("GET", "/tools"): tools.search,
    ("GET", "/tool"): tools.activity,
    ("POST", "/tool"): releases.submit,
    ("GET", "/tool/schema"): tools.definition,
    ("GET", "/tool/try"): trial.show,
    ("POST", "/tool/try"): trial.submit,
    ("GET", "/calls"): calls.show,
    ("GET", "/trace"): trace.show,
    ("GET", "/sources"): overview.sources,
    ("GET", "/unknowns"): unknowns.show,
    ("POST", "/unknowns"): unknowns.submit,
    ("GET", "/sign-in"): lambda visit: Redirect(visit.url()),
}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",  # not no-referrer, under which a form's Origin is null
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_SIGN_IN_BYTES = 16 * 1024


class Site:
    def __init__(self, service: Service, authenticator: Authenticator) -> None:
        self._service = service
        self._authenticator = authenticator
        self._sessions = sessions.Sessions(authenticator, frozenset(path for _, path in _ROUTES))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if route_path(scope).startswith("/admin"):
            return await admin.serve(self._service, self._authenticator, scope, receive, send)
        visit = Visit(Request(scope, receive), self._service)
        try:
            answer = await self._answer(visit)
        except Refusal as refusal:
            answer = refusal.page
        except ConfigError as mistake:
            answer = Refusal(400, "Nothing was changed", str(mistake)).page
        except Unavailable as error:
            answer = Refusal(503, "The store cannot be reached", str(error)).page
        except ClientDisconnect:
            raise Disconnected from None
        if isinstance(answer, Page):
            answer = await off_loop(render, visit, answer)
        elif isinstance(answer, Redirect):
            answer = sessions.redirect(answer.url)
        for name, value in _HEADERS.items():
            answer.headers.setdefault(name, value)
        return await answer(scope, receive, send)

    async def _answer(self, visit: Visit) -> Response | Page | Redirect:
        method = "GET" if visit.request.method == "HEAD" else visit.request.method
        if method != "GET":
            sessions.check_origin(visit)
        elif (asset := STATIC.get(visit.path)) is not None:
            return asset.response()
        elif "token" in visit.query:
            return await self._sessions.follow_link(visit)
        elif visit.query.get("lang") in LANGUAGES:
            return sessions.choose_language(visit, visit.query["lang"])

        if (method, visit.path) == ("POST", "/sign-in"):
            await visit.read_form(_SIGN_IN_BYTES)
            return await self._sessions.sign_in(visit)
        if (method, visit.path) == ("POST", "/sign-out"):
            return self._sessions.sign_out(visit)
        if (caller := await self._sessions.operator(visit)) is None:
            return sessions.sign_in_page(visit, "expired" if "link" in visit.query else "")
        visit.caller = caller

        handle = _ROUTES.get((method, visit.path))
        if handle is None:
            raise Refusal(404, "There is no such page")
        if method == "POST":
            await visit.read_form(self._service.limits.body_bytes)
        answer = handle(visit) if inspect.iscoroutinefunction(handle) else await off_loop(handle, visit)
        return answer if isinstance(answer, Page | Redirect) else await answer
