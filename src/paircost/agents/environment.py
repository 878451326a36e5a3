"""The variables that point any client at the meter."""

from paircost.meter.routes import SUBSCRIPTION_VARIABLE
from paircost.meter.session import TrialSession


def openai_url(meter_url: str, session: TrialSession) -> str:
    return meter_url if session.routes["openai"].versioned else f"{meter_url}/v1"


def meter_variables(meter_url: str, session: TrialSession) -> dict[str, str]:
    anthropic = session.routes["anthropic"]
    if anthropic.subscription:
        anthropic_key = SUBSCRIPTION_VARIABLE
    else:
        anthropic_key = "ANTHROPIC_AUTH_TOKEN" if anthropic.bearer else "ANTHROPIC_API_KEY"
    return {
        "PAIRCOST_TRIAL": session.trial_id,
        "PAIRCOST_METER_URL": meter_url,
        "PAIRCOST_METER_KEY": session.key,
        "ANTHROPIC_BASE_URL": meter_url,
        anthropic_key: session.key,
        "OPENAI_BASE_URL": openai_url(meter_url, session),
        "OPENAI_API_BASE": openai_url(meter_url, session),
        "OPENAI_API_KEY": session.key,
        "GOOGLE_GEMINI_BASE_URL": meter_url,
        "GEMINI_API_KEY": session.key,
        **(anthropic.cloud.client_variables(meter_url, session.key) if anthropic.cloud else {}),
    }
