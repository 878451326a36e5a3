"""How the rehearsal provider speaks each API."""

from paircost.rehearsal.dialects.anthropic import AnthropicMessages
from paircost.rehearsal.dialects.base import Dialect
from paircost.rehearsal.dialects.openai_chat import OpenAIChat

DIALECTS: tuple[Dialect, ...] = (AnthropicMessages(), OpenAIChat())
