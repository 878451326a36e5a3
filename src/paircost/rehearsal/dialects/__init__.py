"""How the rehearsal provider speaks each API."""

from paircost.rehearsal.dialects.anthropic import AnthropicMessages
from paircost.rehearsal.dialects.base import Dialect
from paircost.rehearsal.dialects.clouds import BedrockClaude, VertexClaude
from paircost.rehearsal.dialects.gemini import Gemini
from paircost.rehearsal.dialects.openai import OpenAIChat, OpenAIResponses

DIALECTS: tuple[Dialect, ...] = (
    *(BedrockClaude(), VertexClaude()),
    *(AnthropicMessages(), OpenAIChat(), OpenAIResponses(), Gemini()),
)
