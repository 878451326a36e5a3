"""The hosts that a Harbor task's agent and tests may reach."""

from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address, ip_network

from paircost.plan.harbor import Hosts
from paircost.plan.hosts import WEB_PORTS, HostRules, Place, as_entry, parse_place

_PRIVATE = [ip_network(each) for each in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")]


class TaskHosts(HostRules):
    """A task's network mode, applied to the plan's `allow_hosts`.

    It can only narrow those, unless `beyond_the_plan`. Then it also opens the web's ports on public addresses.
    """

    def __init__(self, plan: HostRules, hosts: Hosts, closed: Collection[str] = (), *, beyond_the_plan: bool) -> None:
        self._plan, self._metered, self.allowed = plan, plan._metered, plan.allowed
        self._named = None if hosts is None else [place for place in map(parse_place, hosts) if place]
        self._closed, self._beyond = closed, beyond_the_plan

    def allows(self, target: Place) -> bool:
        if as_entry(target) in self._closed:
            return False
        if self._named is not None and not any(
            Place(place.host, target.port, place.subdomains).covers(target) for place in self._named
        ):
            return False
        on_the_web = target.port in WEB_PORTS.values() and not (target.on_loopback or _is_private(target.host))
        return self._plan.allows(target) or (self._beyond and on_the_web and not self._is_metered(target))

    def allows_address(self, target: Place, address: str) -> bool:
        return self._plan.allows_address(target, address) and (self._plan.allows(target) or not _is_private(address))


def _is_private(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_link_local or any(address in network for network in _PRIVATE)
    return False
