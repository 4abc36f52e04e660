"""The floor: read the request and send a fixed answer, so that only uvicorn's own cost is left."""

from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]

ANSWER = (
    b'{"sessionId":"s","toolResultList":[{"toolId":"quote","code":0,"message":"success",'
    b'"toolOutputParam":{"item":"tea","total_cents":1050}}]}'
)
HEADERS = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(ANSWER))]


async def app(
    scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
) -> None:
    if scope["type"] != "http":
        return
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
    await send({"type": "http.response.body", "body": ANSWER})
