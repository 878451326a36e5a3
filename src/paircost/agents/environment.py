"""The variables that point any client at the meter."""

from paircost.meter.line import Line
from paircost.meter.routes import SUBSCRIPTION_VARIABLE


def openai_url(meter_url: str, line: Line) -> str:
    return meter_url if line.routes["openai"].versioned else f"{meter_url}/v1"


def meter_variables(meter_url: str, line: Line) -> dict[str, str]:
    anthropic = line.routes["anthropic"]
    if anthropic.subscription:
        anthropic_key = SUBSCRIPTION_VARIABLE
    else:
        anthropic_key = "ANTHROPIC_AUTH_TOKEN" if anthropic.bearer else "ANTHROPIC_API_KEY"
    return {
        "PAIRCOST_TRIAL": line.trial_id,
        "PAIRCOST_METER_URL": meter_url,
        "PAIRCOST_METER_KEY": line.key,
        "ANTHROPIC_BASE_URL": meter_url,
        anthropic_key: line.key,
        "OPENAI_BASE_URL": openai_url(meter_url, line),
        "OPENAI_API_BASE": openai_url(meter_url, line),
        "OPENAI_API_KEY": line.key,
        "GOOGLE_GEMINI_BASE_URL": meter_url,
        "GEMINI_API_KEY": line.key,
    }
