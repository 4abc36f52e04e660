"""Who may come in."""

import asyncio
import contextlib
import functools
import inspect
import ipaddress
import logging
import re
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TypeAlias

from toolwire.core.caller import Caller
from toolwire.core.errors import Failure, failure
from toolwire.core.values import shorten
from toolwire.server.http import Headers, Scope
from toolwire.service.service import Service
from toolwire.store.keys import hash_of

logger = logging.getLogger("toolwire")

Authenticate: TypeAlias = Callable[[Mapping[str, str]], Caller | Awaitable[Caller | None] | None]

_PROXY_HEADER = re.compile(
    rb"via|cdn-loop|front-end-https|remote-(addr|host|user)|x-(host|scheme|varnish|nginx-proxy|rewrite-url)"
    rb"|.*forwarded.*|.*(client|real|remote|connecting|originating)-?(ip|addr)"
    rb"|(x-(original|real|envoy|proxy|arr|azure)|cf|cloudfront|fastly|ngrok|tailscale)-.*"
)
# nginx speaks HTTP/1.0 to its upstream and adds no header, unless it is told otherwise.
_PROXY_VERSIONS = ("0.9", "1.0")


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


@functools.lru_cache(maxsize=64)
def _has_proxy_header(names: tuple[bytes, ...]) -> bool:
    return any(_PROXY_HEADER.fullmatch(name.replace(b"_", b"-")) for name in names)


def is_local(scope: Scope, headers: Headers) -> bool:
    """From this machine, by a loopback name, and not passed on by a proxy."""
    client = scope.get("client")
    return (
        client is not None
        and _is_loopback(client[0])
        and _is_loopback_host(headers.get(b"host", b""))
        and scope.get("http_version") not in _PROXY_VERSIONS
        and not _has_proxy_header(tuple(headers))
    )


def authenticators_of(service: Service) -> list["Authenticator"]:
    """All that were made for it. They are kept on the service, because a mounted app is found nowhere else."""
    authenticators: list[Authenticator] = vars(service).setdefault("_authenticators", [])
    return authenticators


class Authenticator:
    def __init__(
        self,
        service: Service,
        *,
        no_auth: bool,
        allowed_origins: Iterable[str],
        authenticate: Authenticate | None,
    ) -> None:
        self._store = service.keeper.store
        self.anonymous = Caller("(anonymous)", service.levels[0])
        self._signed_in = Caller("(console)", service.levels[-1], operator=True)
        self._no_auth = no_auth
        self._origins = {origin.rstrip("/").lower().encode() for origin in allowed_origins}
        self.custom = authenticate
        authenticators_of(service).append(self)

    async def authenticate(self, scope: Scope, headers: Headers) -> Caller:
        """Raises `Failure` to turn the request away."""
        if b"origin" in headers:
            self._check_origin(headers)
        if self.custom is not None:
            return await _ask(self.custom, headers)
        settings = self._store().settings
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            if self._no_auth or (not settings.keys and is_local(scope, headers)):
                return self.anonymous
            cause = "A key is needed: send it as Authorization: Bearer KEY."
            if not settings.keys:
                cause += (
                    " Without one, only this machine is admitted, and not through a proxy or over HTTP/1.0,"
                    " unless the service runs with --no-auth."
                )
            raise _turned_away(cause)
        hashed = hash_of(secret.strip())
        if hashed not in settings.keys:
            await settings.look_again()
        key = settings.keys.get(hashed)
        if key is None:
            raise _turned_away("This key is not known here.")
        if key.revoked_at is not None:
            raise _turned_away("This key was revoked.")
        if key.expires_at is not None and key.expires_at <= time.time():
            raise _turned_away("This key has expired.")
        return key.caller

    async def authenticate_operator(
        self, scope: Scope, headers: Headers, *, or_anonymous: bool = False
    ) -> Caller:
        """By an operator's key, or by the secret of a sign-in link in its place. Raises `Failure`."""
        settings = self._store().settings
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        # A link is no way around an application's own check.
        may_be_link = scheme.lower() == b"bearer" and self.custom is None
        if may_be_link and (hashed := hash_of(secret.strip())) not in settings.keys:
            if hashed not in settings.sign_ins:
                await settings.look_again()
            if settings.sign_ins.get(hashed, 0) > time.time():
                if b"origin" in headers:
                    self._check_origin(headers)
                return self._signed_in
        caller = await self.authenticate(scope, headers)
        if not caller.operator and not (or_anonymous and caller is self.anonymous):
            reason = "unauthenticated" if caller is self.anonymous else "forbidden"
            raise failure(reason, "This needs an operator's key: toolwire keys create NAME --operator")
        return caller

    async def until_changed(self, scope: Scope, headers: Headers, caller: Caller) -> None:
        """Returns once the same request would no longer be admitted as `caller`."""
        with contextlib.suppress(Failure):
            while True:
                # An application's own check may be costly.
                await asyncio.sleep(0.5 if self.custom is None else 15.0)
                if await self.authenticate(scope, headers) != caller:
                    return

    def _check_origin(self, headers: Headers) -> None:
        """A page's own origin counts only where DNS rebinding cannot forge it: on loopback, or with a key."""
        origin, host = headers[b"origin"].lower(), headers.get(b"host", b"").lower()
        trusted = _is_loopback_host(host) or b"authorization" in headers
        if origin not in self._origins and not (trusted and origin.partition(b"://")[2] == host):
            shown = shorten(origin.decode("latin-1"), 100)
            raise failure("forbidden", f"The Origin {shown!r} is not allowed. Allow it with --allow-origin.")


def _turned_away(cause: str) -> Failure:
    advice = "The service's operator makes one with: toolwire keys create NAME --authority LEVEL"
    return failure("unauthenticated", f"{cause} {advice}")


async def _ask(authenticate: Authenticate, headers: Headers) -> Caller:
    texts = {name.decode("latin-1"): value.decode("latin-1") for name, value in headers.items()}
    try:
        is_async = inspect.iscoroutinefunction(authenticate)
        answer = authenticate(texts) if is_async else await asyncio.to_thread(authenticate, texts)
        caller = await answer if inspect.isawaitable(answer) else answer
    except Exception as error:
        # Token libraries refuse by raising. Their text may quote the token, so even the log leaves it out.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        logger.warning(
            "authenticate raised %s at %s, line %s. The caller is refused.",
            type(error).__name__,
            frame.filename,
            frame.lineno,
        )
        caller = None
    if isinstance(caller, Caller):
        return caller
    if caller is not None:
        logger.error("authenticate must return a Caller or None, not a %s.", type(caller).__name__)
    raise failure("unauthenticated", "The service did not accept these credentials.")
