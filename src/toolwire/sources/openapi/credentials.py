"""The configured headers and query parameters, any of which may be a secret."""

import base64
from collections.abc import Mapping
from urllib.parse import unquote_plus

import yarl

from toolwire.sources.openapi.plan import Place
from toolwire.sources.openapi.styles import escape


class Credentials:
    def __init__(
        self, headers: Mapping[str, str], query: Mapping[str, str], base_url: yarl.URL | None
    ) -> None:
        """A user and a query in `base_url` count too."""
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._query = {**(base_url.query if base_url else {}), **query}
        if base_url and base_url.user:
            login = base64.b64encode(f"{base_url.user}:{base_url.password or ''}".encode()).decode()
            self._headers.setdefault("authorization", f"Basic {login}")
        pieces = [piece.strip().partition("=") for piece in self._headers.get("cookie", "").split(";")]
        cookies = {name: value for name, _, value in pieces}
        places: dict[Place, Mapping[str, str]] = {
            "header": self._headers,
            "query": self._query,
            "cookie": cookies,
        }
        self.supplied = frozenset((place, name) for place, given in places.items() for name in given if name)
        """The parameters that are therefore no arguments."""

    def headers(self, own: Mapping[str, str]) -> dict[str, str]:
        merged = {
            name: value for name, value in own.items() if name.lower() not in self._headers
        } | self._headers
        if "Cookie" in own and "cookie" in self._headers:
            merged["cookie"] += f"; {own['Cookie']}"
        return merged

    def query(self, own: str) -> str:
        """A redirect may have kept ours already."""
        kept = [
            pair
            for pair in own.split("&")
            if pair and unquote_plus(pair.partition("=")[0]) not in self._query
        ]
        return "&".join([*kept, *(f"{escape(name)}={escape(value)}" for name, value in self._query.items())])
