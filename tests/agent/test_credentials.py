"""Credentials from the environment go only where they are meant to."""

import os
from contextlib import aclosing

import pytest
from aiohttp import web

from tests.support import mock
from toolwire.agent import AnthropicModel, OpenAIModel
from toolwire.agent.model import ModelError, Prompt
from toolwire.wire.providers import Exports

SECRET = "from-the-environment"
MODELS = {"OPENAI": OpenAIModel, "ANTHROPIC": AnthropicModel}
VARIABLES = pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OPENAI_API_KEY", SECRET),
        ("OPENAI_ORG_ID", SECRET),
        ("OPENAI_PROJECT_ID", SECRET),
        ("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {SECRET}\nauthorization: Bearer {SECRET}"),
        ("ANTHROPIC_API_KEY", SECRET),
        ("ANTHROPIC_AUTH_TOKEN", SECRET),
        ("ANTHROPIC_CUSTOM_HEADERS", f"X-Gateway: {SECRET}\nAuthorization: Bearer {SECRET}"),
    ],
)


@pytest.fixture(autouse=True)
def no_ambient_provider(monkeypatch):
    for name in [name for name in os.environ if name.startswith(tuple(MODELS))]:
        monkeypatch.delenv(name)


@VARIABLES
async def test_a_credential_goes_only_to_the_server_that_the_environment_names(variable, value, monkeypatch):
    prefix, received = variable.partition("_")[0], []

    async def refuse(request):
        received.append(" ".join(request.headers.values()))
        return web.json_response({}, status=401)

    async def ask(**options):
        model = MODELS[prefix]("mock", **options)
        with pytest.raises(ModelError) as refusal:
            async with aclosing(model.reply("", [Prompt("Hi")], Exports([]))) as reply:
                await anext(reply)
        await model.close()
        return received.pop(), str(refusal.value)

    monkeypatch.setenv(variable, value)
    async with mock(refuse) as named, mock(refuse) as other:
        headers, advice = await ask(base_url=other)
        assert SECRET not in headers and f"{prefix}_BASE_URL" in advice
        monkeypatch.setenv(f"{prefix}_BASE_URL", named)
        headers, _ = await ask(base_url=other, api_key="given-key")
        assert SECRET not in headers and "given-key" in headers
        assert SECRET not in (await ask(base_url=other))[0]
        assert SECRET in (await ask(base_url=f"{named}/"))[0]
        assert SECRET in (await ask())[0]


@pytest.mark.parametrize(
    ("base_url", "key"),
    [
        (None, SECRET),
        ("https://API.openai.com:443/v1/", SECRET),
        ("https://eu.api.openai.com/v1", SECRET),
        ("http://api.openai.com/v1", ""),
        ("https://api.openai.com.example/v1", ""),
        ("https://api.openai.com@example.test/v1", ""),
    ],
)
def test_only_the_providers_own_origin_counts_as_the_provider(base_url, key, monkeypatch):
    """Nothing is sent, since these hosts are not ours."""
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    assert OpenAIModel("mock", base_url=base_url)._endpoint.key == key
