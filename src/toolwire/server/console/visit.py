"""One request for a page, and what a page's function answers."""

from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

from starlette.requests import Request

from toolwire.core.caller import Caller
from toolwire.server.console.language import LANGUAGES, preferred
from toolwire.server.http import route_path
from toolwire.service.service import Service

LANGUAGE_COOKIE = "toolwire_language"


class Page(NamedTuple):
    template: str
    values: dict[str, Any]
    status: int = 200


class Redirect(NamedTuple):
    url: str


class Refusal(Exception):
    """Shown as a page. The `title` is translated; the `detail` may hold anyone's words."""

    def __init__(self, status: int, title: str, detail: str = "") -> None:
        self.page = Page("refusal", {"title": title, "detail": detail}, status)


class Visit:
    caller: Caller
    """Set once the operator is admitted."""

    def __init__(self, request: Request, service: Service) -> None:
        self.request = request
        self.service = service
        self.store = service.store
        self.path = route_path(request.scope).removeprefix("/console").removesuffix("/")
        self.query = {name: value for name, value in request.query_params.items() if value}
        self.form: dict[str, str] = {}
        self.root = f"{quote(request.scope.get('root_path', '').rstrip('/'))}/console"
        chosen = request.cookies.get(LANGUAGE_COOKIE, "")
        self.language = (
            chosen if chosen in LANGUAGES else preferred(request.headers.get("accept-language", ""))
        )

    def url(self, path: str = "", /, **query: object) -> str:
        """Users' words go only in the query, where no slash or dot of theirs means anything."""
        given = {name: value for name, value in query.items() if value not in (None, "")}
        return f"{self.root}{path}{'?' * bool(given)}{urlencode(given, errors='replace')}"

    def here(self, /, **changes: object) -> str:
        return self.url(self.path, **(self.query | changes))

    def number(self, name: str) -> int | None:
        text = self.query.get(name, "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 18 else None

    async def read_form(self, limit: int) -> None:
        body = bytearray()
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > limit:
                raise Refusal(413, "The form is too large")
        try:
            self.form = dict(parse_qsl(body.decode(errors="replace"), max_num_fields=10_000))
        except ValueError:
            raise Refusal(413, "The form is too large") from None
