"""Pages from templates. Everything is escaped, and nothing here or in a template turns that off."""

import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

import jinja2
from starlette.responses import HTMLResponse, Response

from toolwire.core.values import shorten
from toolwire.server.console import formats
from toolwire.server.console.language import LANGUAGES, translate
from toolwire.server.console.visit import Page, Visit

_FOLDER = Path(__file__).parent
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Asset(NamedTuple):
    content: bytes
    media_type: str

    def response(self) -> Response:
        return Response(self.content, 200, {"cache-control": "max-age=31536000, immutable"}, self.media_type)


STATIC = {
    f"/static/{file.name}": Asset(file.read_bytes(), _MEDIA_TYPES[file.suffix])
    for file in sorted((_FOLDER / "static").iterdir())
    if file.suffix in _MEDIA_TYPES
}
_EDITION = hashlib.sha256(b"".join(asset.content for asset in STATIC.values())).hexdigest()[:10]


def _environment(language: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        _=functools.partial(translate, language), languages=LANGUAGES, edition=_EDITION
    )
    environment.filters.update(formats.FILTERS, shorten=shorten)
    return environment


_ENVIRONMENTS = {language: _environment(language) for language in LANGUAGES}


def render(visit: Visit, page: Page) -> Response:
    template = _ENVIRONMENTS[visit.language].get_template(f"{page.template}.html")
    html = template.render(page.values, visit=visit, url=visit.url)
    return HTMLResponse(html.encode(errors="replace"), page.status)
