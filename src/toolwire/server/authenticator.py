"""Who calls: keys, anonymous callers on this machine, sign-in links, and an application's own check."""

import asyncio
import contextlib
import functools
import inspect
import ipaddress
import logging
import re
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import TypeAlias

from toolwire.core import messages
from toolwire.core.caller import Caller
from toolwire.core.errors import Failure, failure
from toolwire.core.toolset import Feed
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


class Authenticator:
    """Finds the caller of a request: by the application's own function if it gave one, or else by a key."""

    def __init__(
        self,
        service: Service,
        *,
        no_auth: bool = False,
        allowed_origins: Iterable[str] = (),
        authenticate: Authenticate | None = None,
    ) -> None:
        self.custom = authenticate
        self.anonymous = Caller("(anonymous)", service.levels[0])
        self._service = service
        self._signed_in = Caller("(console)", service.levels[-1], operator=True)
        self._no_auth = no_auth
        self._origins = {origin.rstrip("/").lower().encode() for origin in allowed_origins}

    async def authenticate(self, scope: Scope, headers: Headers) -> Caller:
        """The caller of an HTTP request. Raises `Failure` to refuse it."""
        if b"origin" in headers:
            self.check_origin(headers)
        if self.custom is not None:
            return await _ask(self.custom, headers)
        if (key := _bearer_token(headers)) is not None:
            return await self.caller_with_key(key)
        return self.caller_without_key(is_from_here=is_local(scope, headers))

    def caller_without_key(self, *, is_from_here: bool) -> Caller:
        has_keys = bool(self._service.store.settings.keys)
        if self._no_auth or (is_from_here and not has_keys):
            return self.anonymous
        raise failure("unauthenticated", messages.text("auth.key_needed" if has_keys else "auth.not_local"))

    async def caller_with_key(self, secret: bytes) -> Caller:
        settings, hashed = self._service.store.settings, hash_of(secret)
        if hashed not in settings.keys:
            await settings.look_again()
        key = settings.keys.get(hashed)
        if key is None:
            raise failure("unauthenticated", messages.text("auth.key_unknown"))
        if key.revoked_at is not None:
            raise failure("unauthenticated", messages.text("auth.key_revoked"))
        if key.expires_at is not None and key.expires_at <= time.time():
            raise failure("unauthenticated", messages.text("auth.key_expired"))
        return key.caller

    async def authenticate_operator(
        self, scope: Scope, headers: Headers, *, or_anonymous: bool = False
    ) -> Caller:
        """By an operator's key, or by the secret of a sign-in link in its place. Raises `Failure`."""
        settings = self._service.store.settings
        # A link is no way around the app's own check.
        secret = _bearer_token(headers) if self.custom is None else None
        if secret is not None and (hashed := hash_of(secret)) not in settings.keys:
            if hashed not in settings.sign_ins:
                await settings.look_again()
            if settings.sign_ins.get(hashed, 0) > time.time():
                if b"origin" in headers:
                    self.check_origin(headers)
                return self._signed_in
        caller = await self.authenticate(scope, headers)
        if not caller.operator and not (or_anonymous and caller is self.anonymous):
            reason = "unauthenticated" if caller is self.anonymous else "forbidden"
            raise failure(reason, messages.text("auth.operator_needed"))
        return caller

    @contextlib.contextmanager
    def feed_while_admitted(
        self, caller: Caller, check_again: Callable[[], Awaitable[Caller]]
    ) -> Iterator[Feed]:
        """Changes to the caller's tools. The feed ends once `check_again` refuses, or gives another caller."""

        async def until_changed() -> None:
            with contextlib.suppress(Failure):
                while True:
                    # An app's own check may be costly, so it is asked less often.
                    await asyncio.sleep(0.5 if self.custom is None else 15.0)
                    if await check_again() != caller:
                        return

        with self._service.feed(caller) as feed:
            checking = asyncio.create_task(until_changed())
            checking.add_done_callback(lambda _: feed.close())
            try:
                yield feed
            finally:
                checking.cancel()

    def allows_origin(self, headers: Headers) -> bool:
        """Whether the request comes from a page of an origin that was named as allowed."""
        return headers[b"origin"].lower() in self._origins

    def check_origin(self, headers: Headers) -> None:
        """A page's own origin counts only where DNS rebinding cannot forge it: on loopback, or with a key."""
        origin, host = headers[b"origin"].lower(), headers.get(b"host", b"").lower()
        trusted = _is_loopback_host(host) or b"authorization" in headers
        if origin not in self._origins and not (trusted and origin.partition(b"://")[2] == host):
            shown = shorten(origin.decode("latin-1"), 100)
            raise failure("forbidden", messages.text("auth.origin", origin=shown))


def _bearer_token(headers: Headers) -> bytes | None:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else None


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
    raise failure("unauthenticated", messages.text("auth.refused"))
