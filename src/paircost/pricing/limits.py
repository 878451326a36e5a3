"""The longest reply that a model can give, which the price library does not list."""

import re

DEFAULT_OUTPUT_LIMIT = 128_000

# From LiteLLM 1.108's model table. GPT-5, GPT-6 and Claude 4.6 onwards have the default as their limit.
_OUTPUT_LIMITS = {
    r"claude-(haiku|sonnet|opus)-4[-.]5\b": 64_000,
    r"gemini-(2\.5|3|3\.\d)-(pro|flash)\b": 65_536,
    r"gemini-4-": 1_048_576,
    r"gpt-4o\b": 16_384,
    r"gpt-4\.1\b": 32_768,
    r"gpt-5-pro\b": 272_000,
    r"o[134]\b": 100_000,
}


def own_output_limit(model: str) -> int | None:
    name = model.rpartition("/")[2]
    return next((limit for family, limit in _OUTPUT_LIMITS.items() if re.match(family, name)), None)
