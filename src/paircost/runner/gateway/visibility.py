"""Whether a trial's calls went to a gateway, whose own calls the meter cannot see."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from paircost.meter.routes import is_local
from paircost.meter.session import TrialSession
from paircost.plan.schema import Arm
from paircost.pricing.library import provider_at
from paircost.usage.base import DEFAULT_UPSTREAMS

_MAKERS = frozenset(urlsplit(address).hostname for address in DEFAULT_UPSTREAMS.values())


def may_hide_calls(arm: Arm, all_arms: Iterable[Arm], session: TrialSession) -> bool:
    """Return whether the arm's upstream named itself a gateway, or is paid for and is no known provider.

    A server on this machine that arms share is taken to be the model's own, unless another calls a maker directly.
    """
    if any(call.gateway for call in session.calls):
        return True
    if arm.upstream is None or not session.settled_usd:
        return False
    if is_local(arm.upstream):
        others = {other.upstream for other in all_arms if other is not arm and not other.free}
        return None in others or (bool(others) and arm.upstream not in others)
    return provider_at(arm.upstream) is None and urlsplit(arm.upstream).hostname not in _MAKERS
