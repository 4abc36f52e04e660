"""The model loop, its events, and the models that it can drive."""

from toolwire.agent.agent import Agent, Called, Calling, Outcome
from toolwire.agent.model import ModelError, Text, Thinking
from toolwire.agent.models import AnthropicModel, OpenAIModel

__all__ = [
    "Agent",
    "AnthropicModel",
    "Called",
    "Calling",
    "ModelError",
    "OpenAIModel",
    "Outcome",
    "Text",
    "Thinking",
]
