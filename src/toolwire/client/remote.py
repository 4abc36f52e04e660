"""A tool service across HTTP."""

import asyncio
import contextlib
import copy
import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Self

import aiohttp
import yarl

from toolwire.client import http
from toolwire.core import messages
from toolwire.core.call import Request
from toolwire.core.errors import ConfigError, Failure, failure
from toolwire.core.limits import MIB
from toolwire.core.result import Code, Result
from toolwire.core.toolset import Listing
from toolwire.core.tracing import trace_fields
from toolwire.core.values import Json, JsonObject, encode
from toolwire.wire import gbz_access
from toolwire.wire.gbz_access import Unreadable

_LIST_SECONDS = 10.0
_STREAM_SILENCE_SECONDS = 45.0
_MAX_ANSWER_BYTES = 256 * MIB
_REASONS = {401: "unauthenticated", 403: "forbidden", 413: "too_large", 429: "rate_limited"}
_NO_SUCH_ENDPOINT = frozenset({"malformed_request", "invalid_output", "connection_lost"})


class Remote:
    """Where a service is, and how to be let in.

    Args:
        url: A Toolwire service's base, or any GB/Z 185.7 service's full endpoint.
        key: Sent as a bearer token, to this service alone.
        name: Tells this service's tools from another's of the same name. By default its host and port.
        ca: A PEM file of the private CA that signed the service's certificate.
        headers: Sent with every request.
        poll_interval: Seconds between syncs with a service that has no update stream.
    """

    def __init__(
        self,
        url: str,
        *,
        key: str | None = None,
        name: str | None = None,
        ca: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        poll_interval: float = 5.0,
    ) -> None:
        given = http.parse_url(url)
        self.name = name or f"{given.host}:{given.port}"
        self._headers = dict(headers or {}) | ({"Authorization": f"Bearer {key.strip()}"} if key else {})
        if not all(text.isprintable() for pair in self._headers.items() for text in pair):
            raise ConfigError(
                f"The key or a header for {self.name} holds a line break or a control character."
            )
        if given.user and key:
            raise ConfigError(f"Give {self.name} a key or a user in its URL, not both.")
        self._tls = http.trust(None if ca is None else os.fspath(ca))
        self._poll_interval = poll_interval
        self._candidates = http.candidates(given)
        """Each an endpoint, and whether it wants the envelope. Only one is left once a list has come."""
        self._session: aiohttp.ClientSession | None = None
        self.observer: Callable[[Json], None] = lambda message: None
        """Shown every message that is sent or received."""

    def __repr__(self) -> str:
        return f"Remote({http.shown(self._candidates[-1][0])!r}, name={self.name!r})"

    def fresh(self) -> Self:
        """The same service with connections of its own, so that one `Remote` can serve several `Access`es."""
        twin = copy.copy(self)
        twin._session = None
        return twin

    async def listing(self, ids: Sequence[str] | None, session_id: str) -> Listing:
        """Asking for a list is harmless, so it is also how the endpoint and its dialect are found."""
        message = gbz_access.write_list_request(ids, session_id)
        refusals = []
        for candidate in self._candidates:
            try:
                answer = await self._post(candidate, message, _LIST_SECONDS)
                listing = gbz_access.read_sync(answer)
            except Unreadable as error:
                refusals.append(self._unreadable(candidate[0], error))
            except Failure as refusal:
                # A host may also keep its unknown paths behind a login.
                if refusal.detail.reason not in _NO_SUCH_ENDPOINT and refusal.code != Code.PERMISSION_DENY:
                    raise
                refusals.append(refusal)
            else:
                self._candidates = [candidate]
                return listing
        raise next((refusal for refusal in refusals if refusal.code == Code.PERMISSION_DENY), refusals[0])

    async def invoke(self, request: Request, timeout: float) -> list[Result]:
        candidate = self._candidates[0]
        try:
            answer = await self._post(candidate, gbz_access.write_invoke(request), timeout, trace_fields())
            return gbz_access.read_results(answer, request.calls)
        except Unreadable as error:
            raise self._unreadable(candidate[0], error) from None

    async def changes(self) -> AsyncGenerator[Sequence[str] | None]:
        while True:
            endpoint = self._candidates[0][0]
            stream = await http.open_updates(self._connections(), endpoint, _STREAM_SILENCE_SECONDS)
            if stream is not None:
                break
            yield None
            if self._candidates[0][0] == endpoint:
                await asyncio.sleep(self._poll_interval)
        # The stream is open before the sync, so no change can fall between them.
        with contextlib.closing(stream), contextlib.suppress(aiohttp.ClientError, TimeoutError):
            yield None
            async for data in http.read_events(stream, _MAX_ANSWER_BYTES):
                try:
                    ids = gbz_access.read_notice(self.read_message(data))
                except Unreadable:
                    ids = None
                yield ids

    async def release(self) -> None:
        if self._session is not None:
            session, self._session = self._session, None
            await session.close()

    def read_message(self, body: bytes) -> Json:
        message = _read_json(body)
        self.observer(message)
        return message

    def _connections(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = http.open_session(self._headers, self._tls)
        return self._session

    async def _post(
        self,
        candidate: tuple[yarl.URL, bool],
        message: JsonObject,
        timeout: float,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        url, enveloped = candidate
        self.observer(message)
        body = encode(gbz_access.in_envelope(message) if enveloped else message)
        payload = aiohttp.BytesPayload(body, content_type="application/json")
        answer = await http.exchange(
            self._connections(), "POST", url, timeout, _MAX_ANSWER_BYTES, data=payload, headers=headers
        )
        if answer.status != 200:
            raise _refusal(url, answer)
        return self.read_message(answer.body)

    @staticmethod
    def _unreadable(url: yarl.URL, error: Unreadable) -> Failure:
        message = messages.text("client.not_a_message", url=http.shown(url), problem=error)
        return failure("invalid_output", message, executed="unknown")


def _read_json(body: bytes) -> Json:
    try:
        return http.read_json(body)
    except (ValueError, RecursionError) as error:
        raise Unreadable(messages.text("client.not_json", error=error)) from None


def _refusal(url: yarl.URL, answer: http.Answer) -> Failure:
    with contextlib.suppress(Unreadable):
        if ours := gbz_access.read_refusal(_read_json(answer.body)):
            return ours
    said = answer.headers.get("Location") or http.excerpt(answer.body, 200)
    message = messages.text("client.http_status", url=http.shown(url), status=answer.status, said=said)
    # A 5xx may be a proxy's, and then says nothing of whether the service behind it ran the call.
    reason = (
        _REASONS.get(answer.status, "malformed_request") if 300 <= answer.status < 500 else "connection_lost"
    )
    return failure(reason, message, retry_after=http.retry_after(answer.headers))
