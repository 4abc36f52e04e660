"""Reasoning that a provider signs or seals goes back as it demands, through the real SDKs."""

import json
from contextlib import asynccontextmanager

import msgspec
import pytest

from tests.agent.providers import anthropic_server, calls, openai_server, responses_server, says, streams
from tests.support import echo_tool, service_of
from toolwire import Access, Agent
from toolwire.agent import AnthropicModel, ModelError, OpenAIModel, Text, Thinking
from toolwire.agent.model import Message

ECHO = ("echo", {"n": 1})
CLAUDE = {"serve": anthropic_server, "make": AnthropicModel}
ROUTED = {"serve": openai_server, "name": "anthropic/claude-opus-5.5", "flavour": "openrouter"}
GPT = {"serve": responses_server, "name": "gpt-5.6"}
signing = pytest.mark.parametrize("provider", [CLAUDE, ROUTED], ids=["anthropic", "openrouter"])


@asynccontextmanager
async def talking(script, *, serve, make=OpenAIModel, name="mock", service=None, fields=None, **options):
    async with serve(script, **options) as server, Access(service or service_of(echo_tool())) as access:
        model = make(name, base_url=server.url, api_key="k", **fields or {})
        server.access = access
        yield lambda **settings: Agent(access, model, **settings), server
        await model.close()


def thinks(*asked):
    return calls(*asked, thinking="A long thought.", text="" if asked else "Done.")


def thoughts(server):
    """How many whole thoughts each request carried."""
    return [json.dumps(request).count("A long thought.") for request in server.requests]


@signing
async def test_thinking_survives_the_passing_of_time_and_a_stored_history(provider, monkeypatch):
    clock = iter(["It is Monday.", "It is Tuesday.", "It is Tuesday."])
    monkeypatch.setattr(Agent, "_today", lambda self: next(clock))
    async with talking([thinks(ECHO), thinks(), thinks(), thinks()], **provider) as (agent, server):
        first = agent()
        events = [event async for event in first.stream("One")]
        await first.run("Two")
        await agent(history=msgspec.json.decode(msgspec.json.encode(first.history), type=list[Message])).run(
            "Three"
        )
    assert "".join(event.text for event in events if isinstance(event, Thinking)) == "A long thought." * 2
    assert (thoughts(server), server.broken_rules) == ([0, 1, 2, 3], [])
    assert [str(request).count("It is Tuesday.") for request in server.requests] == [0, 0, 1, 1]


@signing
async def test_a_search_changes_no_tools_and_what_it_finds_is_run_with_approval(provider):
    schema = {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]}
    filler = [echo_tool(f"report_{n}", description="Print a report.") for n in range(9)]
    service = service_of(*filler, echo_tool("fly", schema, description="Book a flight.", effect="write"))
    wrapped = [{"name": "fly", "arguments": {"to": "北京"}}, {"name": "fly", "arguments": '{"to": "上海"}'}]
    wrapped += [{"name": "fly", "to": "广州"}, {"name": "flyy"}]
    script = [
        thinks(("search_tools", {"query": "flight"})),
        thinks(*(("call_tool", call) for call in wrapped)),
    ]
    approved = []
    async with talking([*script, thinks(), thinks()], service=service, **provider) as (agent, server):
        conversation = agent(max_tools=4, approve=lambda tool, call: approved.append(tool.name) or True)
        found, *called = (await conversation.run("A report")).calls
        await conversation.run("Another flight")
    assert found.result.data["tools"][0]["input_schema"] == schema
    assert [call.result.data or call.result.error.reason for call in called] == [
        *({"to": "北京"}, {"to": "上海"}, "invalid_arguments", "unknown_tool")
    ]
    assert approved == ["fly", "fly"] and len(server.requests[0]["tools"]) == 4
    assert (thoughts(server), server.broken_rules) == ([0, 1, 2, 3], [])


@signing
@pytest.mark.parametrize("change", ["tools", "instructions", "trimmed", "cut"])
async def test_thinking_whose_beginning_has_changed_is_left_out(provider, change):
    script = [thinks(), thinks(), thinks(ECHO), thinks()]
    service = service_of(echo_tool())
    async with talking(script, service=service, **provider) as (agent, server):
        first = agent()
        await first.run("One")
        await first.run("Two")
        if change == "tools":
            async with server.access.updates() as updates:
                service.add(echo_tool("fresh"))
                await anext(updates)
        history = first.history[{"trimmed": 2, "cut": 1}.get(change, 0) :]
        await agent(history=history, instructions="Be brief." * (change == "instructions")).run("Three")
    assert (thoughts(server), server.broken_rules) == ([0, 1, 0, 1], [])


@pytest.mark.parametrize("provider", [CLAUDE, GPT], ids=["anthropic", "responses"])
async def test_reasoning_that_another_account_refuses_is_sent_only_once(provider):
    async with talking([thinks(), thinks(ECHO), thinks()], **provider) as (agent, server):
        conversation = agent()
        await conversation.run("One")
        server.account, server.made = "another", {}
        assert (await conversation.run("Two")).text == "Done."
    assert (thoughts(server), len(server.broken_rules)) == ([0, 1, 0, 1], 1)


async def test_openrouters_sealed_details_stay_apart():
    async with talking([thinks(ECHO), thinks()], **ROUTED) as (agent, server):
        await agent().run("One")
    details = server.requests[1]["messages"][2]["reasoning_details"]
    assert [detail.get("text") or detail["data"] for detail in details] == ["A long thought.", "a", "b"]


@pytest.mark.parametrize(
    ("name", "streaming", "chat_requests"),
    [("gpt-5.6-terra", True, 0), ("gpt-6-astra", False, 0), ("gpt-5.4", True, 1), ("gpt-35", True, 1)],
)
async def test_a_model_that_needs_the_responses_api_gets_it(name, streaming, chat_requests):
    fields = {"reasoning_effort": "low", "max_completion_tokens": 99, "verbosity": "low"}
    script = [calls(ECHO, ("echo", "{"), text="Wait. ", thinking="A long thought.", ids=["x", "x"]), thinks()]
    async with talking(script, serve=responses_server, name=name, fields=fields, streaming=streaming) as (
        agent,
        server,
    ):
        *events, outcome = [event async for event in agent(instructions="Be brief.").stream("One")]
    assert "".join(event.text for event in events if isinstance(event, Text)) == "Wait. Done."
    assert [called.result.data for called in outcome.calls] == [{"n": 1}, {}]
    assert (thoughts(server), server.broken_rules, server.chat_requests) == ([0, 1], [], chat_requests)
    sent = server.requests[1]
    assert (sent["reasoning"], sent["text"], sent["max_output_tokens"]) == (
        {"effort": "low"},
        {"verbosity": "low"},
        99,
    )
    assert sent["instructions"].startswith("Be brief.")


async def test_a_server_with_only_chat_completions_still_serves():
    async with talking([says("Hi")], serve=openai_server, name="gpt-5.6") as (agent, _):
        assert (await agent().run("One")).text == "Hi"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (calls(ECHO, finish="max_output_tokens"), "length limit"),
        (calls(ECHO, fault="ended"), "ended before"),
        (calls(ECHO, fault="error"), "Overloaded"),
        (streams({"type": "error", "message": "No credit."}), "No credit"),
        (streams({"type": "response.failed", "response": {"error": {"message": "Broke."}}}), "Broke"),
    ],
)
async def test_a_response_that_is_not_whole_runs_nothing(reply, words):
    async with talking([reply], **GPT) as (agent, _):
        with pytest.raises(ModelError, match=words):
            await agent().run("One")


@pytest.mark.parametrize(("name", "refusals"), [("gemini-3.6-flash", 0), ("my-alias", 1)])
async def test_gemini_gets_a_reference_as_text(name, refusals):
    schema = {"items": {"$ref": "#/a"}}
    script = [calls(("echo", schema)), says("Done.")]
    async with talking(script, serve=openai_server, name=name, flavour="gemini") as (agent, server):
        await agent().run("One")
    assert json.loads(json.loads(server.requests[-1]["messages"][-1]["content"])["output"]) == schema
    assert len(server.broken_rules) == refusals
