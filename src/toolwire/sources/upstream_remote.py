"""The connection to another tool service, for a gateway that passes its results on."""

from collections.abc import AsyncGenerator, Sequence

from toolwire.client.remote import Remote
from toolwire.core.call import Request
from toolwire.core.envelope import Envelope
from toolwire.core.numbers import decode_with_decimals, may_lose_digits
from toolwire.core.result import Result
from toolwire.core.values import Json, JsonObject
from toolwire.sources.source import stated

_ITEM_FIELDS = frozenset({"toolId", "toolVersion", "requestId", "costTime"})
_STATUS_FIELDS = frozenset({"code", "statusCode", "ok", "error", "errorDetail"})


class UpstreamRemote(Remote):
    """Keeps every digit of a result, and leaves the judging of a tool's own code to the tool's envelope."""

    _calls = 0
    _is_released = False

    def changes(self) -> AsyncGenerator[Sequence[str] | None]:
        self._is_released = False
        return super().changes()

    async def invoke(self, request: Request, timeout: float) -> list[Result]:
        self._calls += 1
        try:
            return await super().invoke(request, timeout)
        finally:
            self._calls -= 1
            if self._is_released:
                await self.release()

    async def release(self) -> None:
        """The last call closes the connections, so that the end of an update stream cuts no write off."""
        self._is_released = True
        if not self._calls:
            await super().release()

    def read_message(self, body: bytes) -> Json:
        message = super().read_message(body)
        if not isinstance(message, dict) or "toolResultList" not in message:
            return message
        if may_lose_digits(body):
            message = decode_with_decimals(body[body.index(b"{") :])  # past a byte order mark
        if (envelope := stated.get().envelope) is not None:
            items = message["toolResultList"]
            items = items if isinstance(items, list) else [items]
            message["toolResultList"] = [
                _unjudged(item, envelope) if isinstance(item, dict) else item for item in items
            ]
        return message


def _unjudged(item: JsonObject, envelope: Envelope) -> JsonObject:
    """Annex A writes a tool's code and message as its output, or beside its output's fields in the item itself."""
    if "toolOutputParam" in item:
        return item | {"ok": True} if _STATUS_FIELDS.isdisjoint(item) else item
    if envelope.code not in item or not (_STATUS_FIELDS - {envelope.code, envelope.message}).isdisjoint(item):
        return item
    answer = {name: value for name, value in item.items() if name not in _ITEM_FIELDS}
    return {name: item[name] for name in item.keys() & _ITEM_FIELDS} | {"ok": True, "toolOutputParam": answer}
