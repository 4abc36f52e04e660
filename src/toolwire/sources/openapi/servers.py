"""Choosing the server that an operation is sent to. Where the document leaves a choice, none is guessed."""

import itertools
from collections.abc import Iterator
from contextlib import suppress

import yarl

from toolwire.client.http import shown
from toolwire.core.values import Json, JsonObject
from toolwire.sources.openapi.document import Document, Unsupported

_MOST_VARIANTS = 200


def same_origin(first: yarl.URL, second: yarl.URL) -> bool:
    return (first.scheme, first.host, first.port) == (second.scheme, second.host, second.port)


def is_within(url: yarl.URL, home: yarl.URL) -> bool:
    """Whether `url` has the origin of `home`, or differs from it only in using TLS."""
    is_upgrade = (home.scheme, url.scheme) == ("http", "https") and home.host == url.host
    return same_origin(url, home) or (
        is_upgrade and (url.port == home.port or (home.port, url.port) == (80, 443))
    )


class Servers:
    def __init__(self, document: Document, asked_at: yarl.URL | None, found_at: yarl.URL | None) -> None:
        """The URLs are the document's, before and after redirects. A file has none."""
        self._document = document
        # A host that the document has moved to is not thereby the API's, and must not get its credentials.
        self._url = found_at if found_at and asked_at and is_within(found_at, asked_at) else None
        self._asked_at = self._url or asked_at

    def choose(self, *levels: JsonObject) -> yarl.URL:
        """The server of the innermost of `levels` that names any, or else of the document. Raises `Unsupported`."""
        if self._document.is_swagger:
            listed = variants = self._usable([self._swagger_address(levels)])
        else:
            declared = next(
                (level["servers"] for level in (*levels, self._document.root) if level.get("servers")), None
            )
            servers = declared if isinstance(declared, list) else [declared or {"url": "/"}]
            addresses = [list(_addresses(server)) for server in servers]
            listed = self._usable([forms[0] for forms in addresses if forms])
            variants = self._usable([form for forms in addresses for form in forms])
        choices = self._beside_document(listed) or self._beside_document(variants) or listed
        choices = [url for url in choices if not any(_is_tls_form(other, url) for other in choices)]
        if not choices:
            raise Unsupported("names no usable server URL")
        if len(choices) > 1:
            raise Unsupported(
                f"names several servers ({', '.join(map(shown, choices))}), and none is guessed"
            )
        server = choices[0]
        # Behind a proxy that ends TLS, a backend writes its own address with http.
        if self._url and server.port == 80 and is_within(self._url, server):
            return server.with_scheme("https").with_port(self._url.explicit_port)
        return server

    def _beside_document(self, servers: list[yarl.URL]) -> list[yarl.URL]:
        """Those on the document's own origin and, if there are any, those with the longest path that leads to it."""
        if (own := self._asked_at) is None:
            return []
        near = [url for url in servers if is_within(url, own) or is_within(own, url)]
        above = [url for url in near if own.path.startswith(f"{url.path.rstrip('/')}/")]
        longest = max((len(url.path) for url in above), default=0)
        return [url for url in above if len(url.path) == longest] or near

    def _usable(self, addresses: list[str]) -> list[yarl.URL]:
        urls = []
        for address in addresses:
            with suppress(ValueError):
                url = self._url.join(yarl.URL(address)) if self._url else yarl.URL(address)
                if url.scheme in ("http", "https") and url.host and "{" not in address:
                    urls.append(url.with_path(url.raw_path.rstrip("/"), encoded=True))
        return list(dict.fromkeys(urls))

    def _swagger_address(self, levels: tuple[JsonObject, ...]) -> str:
        root = self._document.root
        host, path = str(root.get("host") or ""), f"/{str(root.get('basePath') or '').lstrip('/')}"
        own_schemes = next((level["schemes"] for level in levels if level.get("schemes")), None)
        if not own_schemes and (not host or "://" in host):
            return f"{host}{path}"
        host = host.rpartition("://")[2] or (self._url.raw_authority if self._url else "")
        schemes = str(own_schemes or root.get("schemes") or (self._url.scheme if self._url else "https"))
        return f"{'https' if 'https' in schemes else 'http'}://{host}{path}"


def _is_tls_form(url: yarl.URL, plain: yarl.URL) -> bool:
    return url.scheme != plain.scheme and is_within(url, plain) and url.path == plain.path


def _addresses(server: Json) -> Iterator[str]:
    """With its variables' defaults first, and then with their other values."""
    if not isinstance(server, dict) or not isinstance(server.get("url"), str):
        return
    variables = server["variables"] if isinstance(server.get("variables"), dict) else {}
    choices = {
        name: [variable["default"], *(variable["enum"] if isinstance(variable.get("enum"), list) else ())]
        for name, variable in variables.items()
        if isinstance(variable, dict) and "default" in variable
    }
    for values in itertools.islice(itertools.product(*choices.values()), _MOST_VARIANTS):
        address = server["url"]
        for name, value in zip(choices, values, strict=True):
            address = address.replace(f"{{{name}}}", str(value))
        yield address or "/"
