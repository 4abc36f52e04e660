"""Who may come in."""

import functools
import ipaddress
from collections.abc import Iterable

from toolwire.core.errors import failure
from toolwire.core.values import shorten
from toolwire.server.http import Headers, Scope

_FORWARDING = frozenset(
    {b"forwarded", b"via", b"x-real-ip", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto"}
)


@functools.lru_cache(maxsize=256)
def _is_loopback(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return address.lower() == "localhost"
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


@functools.lru_cache(maxsize=256)
def _is_loopback_host(host: bytes) -> bool:
    name = host.decode("latin-1")
    return _is_loopback(name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0])


def is_local(scope: Scope, headers: Headers) -> bool:
    """From this machine, by a loopback name, and not passed on by a proxy."""
    client = scope.get("client")
    return (
        client is not None
        and _is_loopback(client[0])
        and _is_loopback_host(headers.get(b"host", b""))
        and _FORWARDING.isdisjoint(headers)
    )


class Gate:
    def __init__(self, *, no_auth: bool, allowed_origins: Iterable[str]) -> None:
        self._no_auth = no_auth
        self._origins = {origin.rstrip("/").lower().encode() for origin in allowed_origins}

    async def admit(self, scope: Scope, headers: Headers) -> None:
        """Raises `Failure` to turn the request away."""
        if b"origin" in headers:
            self._check_origin(headers)
        if not self._no_auth and not is_local(scope, headers):
            raise failure(
                "unauthenticated", "Only local callers are admitted. Serve with --no-auth to admit all."
            )

    def _check_origin(self, headers: Headers) -> None:
        """A page's own origin counts only where DNS rebinding cannot forge it: on loopback, or with a key."""
        origin, host = headers[b"origin"].lower(), headers.get(b"host", b"").lower()
        trusted = _is_loopback_host(host) or b"authorization" in headers
        if origin not in self._origins and not (trusted and origin.partition(b"://")[2] == host):
            shown = shorten(origin.decode("latin-1"), 100)
            raise failure("forbidden", f"The Origin {shown!r} is not allowed. Allow it with --allow-origin.")
