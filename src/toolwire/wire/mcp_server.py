"""Tools, calls and results as an MCP server writes and reads them."""

import contextlib
from typing import Any

import msgspec

from toolwire.core import messages
from toolwire.core.call import Call, Request
from toolwire.core.errors import Failure
from toolwire.core.result import ErrorDetail, Result
from toolwire.core.tool import ToolInfo
from toolwire.core.tracing import read_parent
from toolwire.core.values import Json, JsonObject, decode, encode, shorten, to_text
from toolwire.schema.shape import ALL_TYPES, Graph
from toolwire.wire.mcp_schemas import write_input_schema, write_output_schema
from toolwire.wire.message import (
    Identifier,
    decoder_of,
    execution_for_model,
    malformed,
    read_message,
    write_corrections,
    write_detail,
)
from toolwire.wire.names import legal_name

_INVALID_REQUEST = -32600
_PARSE_ERROR = -32700

# The kinds of block that the first revisions lack, and the revision that brought each.
_BLOCKS_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}


class Message(msgspec.Struct):
    """JSON-RPC: a request, a notification (no id) or an answer (no method)."""

    jsonrpc: str
    method: str | None = None
    id: str | int | msgspec.UnsetType = msgspec.UNSET
    params: dict[str, Any] | None = None


class _Meta(msgspec.Struct):
    session_id: Identifier | int | None = msgspec.field(default=None, name="toolwire/sessionId")
    idempotency_key: Identifier | None = msgspec.field(default=None, name="toolwire/idempotencyKey")
    traceparent: Any = None
    tracestate: Any = None


_message_decoder = decoder_of(Message)


def read(body: bytes, nesting: int) -> Message:
    message = read_message(_message_decoder, body, nesting)
    if message.jsonrpc != "2.0":
        raise malformed(messages.text("wire.invalid_jsonrpc"))
    return message


def read_session_id(params: JsonObject, transport_session: str) -> str:
    return _session_id(_read_meta(params), transport_session)


def read_call(tool: str, arguments: Json, params: JsonObject, transport_session: str) -> Request:
    meta = _read_meta(params)
    call = Call(tool, {} if arguments is None else arguments, idempotency_key=meta.idempotency_key)
    trace_parent = read_parent(meta.traceparent, meta.tracestate)
    session_id, is_generated = _session_id(meta, transport_session), meta.session_id in (None, "")
    return Request([call], session_id, trace_parent=trace_parent, is_session_generated=is_generated)


def _session_id(meta: _Meta, transport_session: str) -> str:
    return transport_session if meta.session_id in (None, "") else str(meta.session_id)


def _read_meta(params: JsonObject) -> _Meta:
    try:
        return msgspec.convert(params.get("_meta") or {}, _Meta)
    except msgspec.ValidationError as error:
        raise malformed(messages.text("wire.invalid_meta", error=shorten(str(error), 300))) from None


def write_tool(tool: ToolInfo, *, strict_output: bool) -> JsonObject:
    meta: JsonObject = {"toolwire/authority": tool.authority}
    written = {
        "name": legal_name(tool.name),
        "description": tool.description,
        "inputSchema": write_input_schema(tool.input_schema),
        "annotations": {
            "readOnlyHint": tool.effect == "read",
            "idempotentHint": tool.effect != "write",
            "destructiveHint": tool.effect != "read",
        },
        "_meta": meta,
    }
    if written["name"] != tool.name:
        written["title"] = tool.name
    if tool.via:
        meta["toolwire/via"] = list(tool.via)
    if tool.output_schema is not None:
        types = Graph(tool.output_schema).root.types
        if types == {"array"}:
            meta["toolwire/isArray"] = True
        if (
            strict_output
            and types != ALL_TYPES
            and (output := write_output_schema(tool.output_schema, types))
        ):
            written["outputSchema"] = output
    return written


def write_result(result: Result) -> JsonObject:
    meta: JsonObject = {"toolwire/requestId": result.request_id} if result.request_id else {}
    if result.corrections:
        meta["toolwire/corrections"] = write_corrections(result.corrections)
    if result.replayed:
        meta["toolwire/replayed"] = True
    if result.error is not None:
        meta["toolwire/error"] = _write_error(result.code, result.error)
        return {"content": [text_block(_explain(result.code, result.error))], "isError": True, "_meta": meta}
    data, content = result.data, result.content
    if not content or (data != {} and not _shows(content, data)):
        content = [*content, text_block(_as_text(data))]
    if result.success_message:  # most clients show a model nothing but the text blocks
        content = [*content, text_block(result.success_message)]
    if isinstance(data, list):
        data, meta["toolwire/isArray"] = {"result": data}, True
    return {"content": content, "structuredContent": data, "isError": False, "_meta": meta}


def text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def block_for(version: str, block: JsonObject) -> JsonObject:
    """A client refuses a whole result over a kind of block that is newer than its revision."""
    if version >= _BLOCKS_SINCE.get(block["type"], ""):
        return block
    if block["type"] == "resource_link":
        return text_block(to_text(block))
    return text_block(messages.text("wire.block_too_new", type=block["type"], version=version))


def _shows(content: list[JsonObject], data: Json) -> bool:
    """Whether the text blocks hold the data. Many clients show a model nothing else, and a caption is not enough."""
    texts = [
        block["text"] for block in content if block["type"] == "text" and isinstance(block.get("text"), str)
    ]
    if texts and data in (texts, {"result": "\n".join(texts)}):
        return True
    for text in texts:
        with contextlib.suppress(ValueError, RecursionError):
            if text == _as_text(data) or data in (read := decode(text), {"result": read}):
                return True
    return False


def _as_text(data: Json) -> str:
    if isinstance(data, dict) and len(data) == 1 and isinstance(text := data.get("result"), str):
        return text
    return to_text(data)


def _explain(code: int, detail: ErrorDetail) -> str:
    """Most clients show the model nothing but the text, so all that it needs to mend the call is here."""
    facts = [f"code: {code:d}", f"reason: {detail.reason}"]
    if detail.error_field:
        facts.append(f"field: {detail.error_field}")
    facts += [f"retryable: {to_text(detail.retryable)}", ": ".join(execution_for_model(detail))]
    if detail.retry_after is not None:
        facts.append(messages.text("wire.retry_after", seconds=detail.retry_after))
    problems = [
        f"{problem.field}: {problem.message}"
        for problem in detail.problems
        if problem.message not in detail.error_msg
    ]
    return "\n".join([detail.error_msg, *problems, f"({', '.join(facts)})"])


def _write_error(code: int, detail: ErrorDetail) -> JsonObject:
    return {"code": int(code), **write_detail(detail, camel=True)}


def refusal_error(refusal: Failure) -> JsonObject:
    """The JSON-RPC error for a message that is refused whole."""
    is_syntax = isinstance(refusal.__context__, msgspec.DecodeError) and not isinstance(
        refusal.__context__, msgspec.ValidationError
    )
    return {
        "code": _PARSE_ERROR if is_syntax else _INVALID_REQUEST,
        "message": refusal.detail.error_msg,
        "data": {"toolwire/error": _write_error(refusal.code, refusal.detail)},
    }


def write_refusal(refusal: Failure) -> bytes:
    """A JSON-RPC error, with the `code` and `message` of every other route beside it."""
    answer = {"jsonrpc": "2.0", "id": None, "error": refusal_error(refusal)}
    return encode(answer | {"code": int(refusal.code), "message": refusal.detail.error_msg})
