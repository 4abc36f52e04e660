"""Model providers on loopback. They enforce the real ones' rules, and reply from a script.

    async with openai_server([calls(("add", {"a": 1})), says("Done.")]) as server:
        model = OpenAIModel("mock", base_url=server.url, api_key="k")

A script's entry may also be a function from the request's body to a reply.
"""

import asyncio
import hashlib
import json
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

from tests.support import mock

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
BOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


@dataclass
class Reply:
    text: str = ""
    calls: tuple = ()
    thinking: str = ""
    ids: list | None = None
    finish: str = ""
    """The provider's finish reason, if not the usual one."""
    fault: str = ""
    """In place of the finish: the connection is "dropped", the stream "ended", or an "error" is sent."""
    piece: int = 7
    """Characters in a chunk."""
    events: list | None = None
    """Sent as they are, in place of all the above."""

    def pieces(self, text):
        return [text[at : at + self.piece] for at in range(0, len(text), self.piece)]


@dataclass
class Refusal:
    status: int
    message: str
    times: float


def says(text, **options):
    return Reply(text, **options)


def calls(*pairs, text="", **options):
    """Each pair is a name and its arguments: an object, or raw text."""
    return Reply(text, pairs, **options)


def streams(*events):
    return Reply(events=list(events))


def refuses(status, message="No.", times=float("inf")):
    """By default for every request from here on, since the SDKs retry."""
    return Refusal(status, message, times)


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


class BrokenRule(Exception):
    pass


def rule(holds, message):
    if not holds:
        raise BrokenRule(message)


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def as_object(text):
    try:
        return value if isinstance(value := json.loads(text), dict) else None
    except ValueError:
        return None


def signature_of(*prefix):
    return hashlib.sha256(json.dumps(prefix).encode()).hexdigest()


def has_reference(value):
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return (isinstance(value, dict) and "$ref" in value) or any(map(has_reference, members))


@dataclass
class Provider:
    script: list
    key: str | None = None
    streaming: bool = True
    url: str = ""
    requests: list = field(default_factory=list)
    """The body of each request."""
    broken_rules: list = field(default_factory=list)

    async def handle(self, request):
        if request.path != self.PATH:
            return await self.elsewhere(request)
        self.requests.append(body := await request.json())
        key = request.headers.get("X-Api-Key") or request.headers.get("Authorization", "")[len("Bearer ") :]
        if self.key not in (None, key):
            return self.error(401, f"Incorrect API key provided: {key}.")
        try:
            self.check(body)
            rule(self.script, "The script has no more replies.")
        except BrokenRule as broken:
            self.broken_rules.append(str(broken))
            return self.error(400, str(broken))
        reply = self.script[0](body) if callable(self.script[0]) else self.script[0]
        if isinstance(reply, Refusal):
            reply.times -= 1
            del self.script[: reply.times == 0]
            return self.error(reply.status, reply.message)
        del self.script[0]
        if not self.streaming:
            return web.json_response(self.whole(reply))
        return await self.stream(request, reply)

    async def elsewhere(self, request):
        return self.error(404, "Not found.")

    async def stream(self, request, reply):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        events = self.events(reply) if reply.events is None else reply.events
        await response.write("".join(map(self.frame, events)).encode())
        if reply.fault == "error":
            await response.write(self.frame(self.error_body("Overloaded.")).encode())
        if reply.fault == "dropped":
            await asyncio.sleep(0.02)
            request.transport.close()
        return response

    def error(self, status, message):
        return web.json_response(self.error_body(message), status=status, headers={"retry-after-ms": "1"})

    def error_body(self, message):
        return {"type": "error", "error": {"type": "api_error", "message": message}}

    def numbered(self, reply):
        ids = reply.ids or [f"id_{len(self.requests)}_{n}" for n in range(len(reply.calls))]
        return [(id, name, as_text(given)) for id, (name, given) in zip(ids, reply.calls, strict=True)]

    def check_tools(self, body, names):
        rule(body.get("tools") != [], "tools: an empty array is not allowed.")
        rule(len(names) == len(set(names)) <= 128, "tools: at most 128, with unique names.")
        rule(all(map(NAME.fullmatch, names)), "tools: a name does not match the pattern.")


@dataclass
class OpenAI(Provider):
    """Every flavour has the rules that one provider's requests can obey without harm to another."""

    flavour: str = "openai"
    """Or "deepseek", "gemini", "openrouter", "glm" (refuses unknown fields without naming them), "plain" (no tools)."""
    PATH = "/v1/chat/completions"

    def check(self, body):
        self.check_tools(body, [tool["function"]["name"] for tool in body.get("tools", [])])
        rule(body.get("tool_choice", "auto") == "auto", "tool_choice: only auto is supported.")
        if "parallel_tool_calls" in body:
            rule("tools" in body, "parallel_tool_calls is only allowed when tools are specified.")
            rule(self.flavour != "glm", "API 调用参数有误，请检查文档。")
        waiting, seen, before = [], set(), None
        for at, message in enumerate(body["messages"]):
            role = message["role"]
            for detail in message.get("reasoning_details", ()):
                signature = signature_of(body.get("tools"), body["messages"][:at], detail.get("text"))
                rule(detail.get("data") or detail.get("signature") == signature, BOUND)
            if role == "tool":
                is_refused = self.flavour == "gemini" and has_reference(as_object(message["content"]))
                rule(not is_refused, "The referenced name does not match to a display_name.")
                rule(message["tool_call_id"] in waiting, "A tool message must answer a preceding call.")
                waiting.remove(message["tool_call_id"])
            else:
                rule(not waiting, "Each tool call must be followed by a tool message.")
                rule(role != before, "Conversation roles must alternate.")
                rule(message.get("content") or message.get("tool_calls"), "A message must not be empty.")
            if "tool_calls" in message:
                waiting = self.check_calls(message, seen)
            before = role
        rule(not waiting and before in ("user", "tool"), "The last message must be a user's or a tool's.")

    def check_calls(self, message, seen):
        rule(message["tool_calls"], "tool_calls: an empty array is not allowed.")
        rule(self.flavour != "plain", "This model has no tool calls.")
        if self.flavour == "deepseek":
            rule(
                "reasoning_content" in message, "Missing `reasoning_content` field in the assistant message."
            )
        if self.flavour == "gemini":
            rule("extra_content" in message["tool_calls"][0], "Function call is missing a thought_signature.")
        for call in message["tool_calls"]:
            rule(call["id"] and call["id"] not in seen, "Tool call ids must be unique and not empty.")
            seen.add(call["id"])
            rule(NAME.fullmatch(call["function"]["name"]), "function.name does not match the pattern.")
            rule(as_object(call["function"]["arguments"]) is not None, "function.arguments must be JSON.")
        return [call["id"] for call in message["tool_calls"]]

    def frame(self, event):
        return f"data: {as_text(event)}\n\n"

    def finish(self, reply):
        return reply.finish or ("tool_calls" if reply.calls else "stop")

    def tool_calls(self, reply):
        made = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in self.numbered(reply)
        ]
        if made and self.flavour == "gemini":
            made[0]["extra_content"] = {"google": {"thought_signature": f"signed/{len(self.requests)}=="}}
        return made

    def details(self, reply):
        body, block = (
            self.requests[-1],
            {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0},
        )
        yield from (block | {"text": piece, "signature": ""} for piece in reply.pieces(reply.thinking))
        yield block | {"signature": signature_of(body.get("tools"), body["messages"], reply.thinking)}
        yield from ({"type": "reasoning.encrypted", "data": data, "index": 0} for data in "ab")

    def events(self, reply):
        yield {"choices": []}
        yield chunk(role="assistant", content="")
        if self.flavour == "openrouter":
            yield from (chunk(reasoning_details=[detail]) for detail in self.details(reply))
        else:
            yield from (
                chunk(reasoning_content=piece, content=None) for piece in reply.pieces(reply.thinking)
            )
        yield from (chunk(content=piece) for piece in reply.pieces(reply.text))
        for index, call in enumerate(self.tool_calls(reply)):
            yield chunk(
                tool_calls=[call | {"index": index, "function": call["function"] | {"arguments": ""}}]
            )
            for piece in reply.pieces(call["function"]["arguments"]):
                yield chunk(tool_calls=[{"index": index, "id": "", "function": {"arguments": piece}}])
        if not reply.fault:
            yield from (chunk(self.finish(reply)), {"choices": [], "usage": {"total_tokens": 1}}, "[DONE]")

    def whole(self, reply):
        message = {"role": "assistant", "content": reply.text or None}
        message |= {"tool_calls": self.tool_calls(reply) or None}
        message |= {"reasoning_content": reply.thinking} if reply.thinking else {}
        return {"choices": [{"index": 0, "message": message, "finish_reason": self.finish(reply)}]}


@dataclass
class Responses(Provider):
    """OpenAI's Responses API, for a model that reasons."""

    made: dict = field(default_factory=dict)
    """The items of each reply, by the id of its reasoning."""
    chat_requests: int = 0
    PATH = "/v1/responses"
    FIELDS = frozenset(
        {
            "model",
            "stream",
            "input",
            "instructions",
            "tools",
            "store",
            "include",
            "reasoning",
            "text",
            "max_output_tokens",
        }
    )

    async def elsewhere(self, request):
        self.chat_requests += 1
        return self.error(400, "Function tools with reasoning_effort are not supported. Use /v1/responses.")

    def check(self, body):
        self.check_tools(body, [tool["name"] for tool in body.get("tools", [])])
        rule(body.keys() <= self.FIELDS, f"Unknown parameter: {body.keys() - self.FIELDS}.")
        rule(body.get("store") is False, "The response would be stored.")
        rule(
            all(tool["strict"] is False for tool in body.get("tools", [])),
            "Invalid schema for a strict tool.",
        )
        items, waiting = body["input"], []
        for at, item in enumerate(items):
            if item.get("type") == "reasoning":
                rule(item["id"] in self.made, "The encrypted content could not be verified.")
                made = self.made[item["id"]]
                rule(item == made[0], "Items are not persisted when `store` is set to false.")
                following = [later.get("id") for later in items[at : at + len(made)]]
                rule(following == [own["id"] for own in made], "Reasoning lacks its required following item.")
            elif "id" in item:
                rule("id" in items[at - 1], "An item was provided without its required reasoning item.")
            if item.get("type") == "function_call":
                rule(NAME.fullmatch(item["name"]) and item["call_id"] not in ("", *waiting), "Invalid call.")
                waiting.append(item["call_id"])
            if item.get("type") == "function_call_output":
                rule(item["call_id"] in waiting, "No tool call found for function call output.")
                waiting.remove(item["call_id"])
        rule(not waiting, "No tool output found for function call.")

    def frame(self, event):
        return f"event: {event['type']}\ndata: {as_text(event)}\n\n"

    def whole(self, reply):
        number = len(self.requests)
        summary = [{"type": "summary_text", "text": reply.thinking}]
        items = [{"type": "reasoning", "id": f"rs_{number}", "summary": summary}]
        if "reasoning.encrypted_content" in self.requests[-1].get("include", ()):
            items[0]["encrypted_content"] = f"sealed/{number}=="
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            items.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
        for id, name, arguments in self.numbered(reply):
            items.append(
                {
                    "type": "function_call",
                    "id": f"fc_{id}",
                    "call_id": id,
                    "name": name,
                    "arguments": arguments,
                }
            )
        self.made[items[0]["id"]] = items
        ending = (
            {"status": "incomplete", "incomplete_details": {"reason": reply.finish}} if reply.finish else {}
        )
        return {"object": "response", "status": "completed", "output": items, "error": None, **ending}

    def events(self, reply):
        response = self.whole(reply)
        yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
        for kind, text in (("reasoning_summary_text", reply.thinking), ("output_text", reply.text)):
            yield from ({"type": f"response.{kind}.delta", "delta": piece} for piece in reply.pieces(text))
        yield from ({"type": "response.output_item.done", "item": item} for item in response["output"])
        if not reply.fault:
            yield {"type": f"response.{response['status']}", "response": response}


@dataclass
class Anthropic(Provider):
    thoughts: dict = field(default_factory=dict)
    """For each call's id, the thinking blocks that were sent with it."""
    account: str = ""
    """A signature is good for one account, and for the system prompt, tools and messages that came before it."""
    PATH = "/v1/messages"

    def check(self, body):
        self.check_tools(body, [tool["name"] for tool in body.get("tools", [])])
        budget = body.get("thinking", {}).get("budget_tokens", 0)
        rule(body.get("max_tokens", 0) > budget, "max_tokens must be greater than thinking.budget_tokens.")
        waiting, seen = [], set()
        for at, message in enumerate(body["messages"]):
            blocks = message["content"]
            rule(message["role"] == ("user", "assistant")[at % 2], "Roles must alternate, from the user.")
            signatures = {block["signature"] for block in blocks if block["type"] == "thinking"}
            rule(signatures <= {self.signature(body, at)}, BOUND)
            rule(blocks, "All messages must have non-empty content.")
            rule(all(b["text"].strip() for b in blocks if b["type"] == "text"), "Text must not be blank.")
            results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            leading = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
            rule(results == leading == waiting, "tool_result blocks must come first, one for each tool_use.")
            waiting = [self.check_use(block, blocks, seen) for block in blocks if block["type"] == "tool_use"]
        rule(len(body["messages"]) % 2, "The conversation must end with a user message.")
        if budget and results:
            first = body["messages"][-2]["content"][0]
            rule("thinking" in first["type"], "A final assistant message must start with a thinking block.")

    def signature(self, body, at=None):
        return signature_of(self.account, body.get("system"), body.get("tools"), body["messages"][:at])

    def check_use(self, use, blocks, seen):
        rule(re.fullmatch(r"[\w-]+", use["id"], re.ASCII), "tool_use.id does not match the pattern.")
        rule(use["id"] not in seen, "tool_use ids must be unique.")
        seen.add(use["id"])
        rule(NAME.fullmatch(use["name"]), "tool_use.name does not match the pattern.")
        rule(isinstance(use["input"], dict), "tool_use.input must be an object.")
        thoughts = [block for block in blocks if "thinking" in block["type"]]
        rule(thoughts in ([], self.thoughts.get(use["id"], thoughts)), "Thinking blocks cannot be modified.")
        return use["id"]

    def frame(self, event):
        return f"event: {event['type']}\ndata: {as_text(event)}\n\n"

    def whole(self, reply):
        thoughts = [
            {"type": "thinking", "thinking": reply.thinking, "signature": self.signature(self.requests[-1])},
            {"type": "redacted_thinking", "data": "c2VhbGVk"},
        ] * bool(reply.thinking)
        blocks = [*thoughts, {"type": "text", "text": reply.text}]
        for id, name, arguments in self.numbered(reply):
            blocks.append({"type": "tool_use", "id": id, "name": name, "input": as_object(arguments) or {}})
            self.thoughts[id] = thoughts
        finish = reply.finish or ("tool_use" if reply.calls else "end_turn")
        return {"type": "message", "role": "assistant", "content": blocks, "stop_reason": finish}

    def events(self, reply):
        message = self.whole(reply)
        arguments = (text for _, _, text in self.numbered(reply))
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            start, deltas = dict(block), []
            for key in ("text", "thinking", "signature"):
                if key in block:
                    start[key] = ""
                    pieces = [block[key]] if key == "signature" else reply.pieces(block[key])
                    deltas += [{"type": f"{key}_delta", key: piece} for piece in pieces]
            if "input" in block:
                start["input"] = {}
                deltas = [
                    {"type": "input_json_delta", "partial_json": p} for p in reply.pieces(next(arguments))
                ]
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        if not reply.fault:
            yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}}
            yield {"type": "message_stop"}


@asynccontextmanager
async def _serving(provider, path):
    async with mock(provider.handle) as url:
        provider.url = url + path
        yield provider


def openai_server(script, **options):
    return _serving(OpenAI(list(script), **options), "/v1")


def responses_server(script, **options):
    return _serving(Responses(list(script), **options), "/v1")


def anthropic_server(script, **options):
    return _serving(Anthropic(list(script), **options), "")
