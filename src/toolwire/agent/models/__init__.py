"""The models that an agent can drive. A provider's SDK is imported when its model is made."""

from toolwire.agent.models.anthropic import AnthropicModel
from toolwire.agent.models.openai import OpenAIModel

__all__ = ["AnthropicModel", "OpenAIModel"]
