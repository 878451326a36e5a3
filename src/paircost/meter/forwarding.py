"""Getting a request answered: passing errors are waited out, and a probe tells a bad account from a bad request."""

import asyncio
import logging
import random
from dataclasses import replace
from itertools import count
from typing import Literal

import aiohttp
from aiohttp import web

from paircost.meter.clouds.base import CredentialsError
from paircost.meter.failures import LONGEST_STATED_WAIT_S, Failure, key_refused
from paircost.meter.pricer import CallPricer, RefusalError
from paircost.meter.relay import Relay, error_reply
from paircost.meter.request import UpstreamRequest
from paircost.meter.session import OpenFailure, Stop, TrialSession
from paircost.record.rows import Blame, Call, CallState
from paircost.usage import can_be_bounded
from paircost.util import clock
from paircost.util.logs import LONG_WAIT_S, warn_of_wait

FIRST_DELAY_S = 0.2
LONGEST_DELAY_S = 15
FIRST_CONTACT_WAIT_S = 10  # an upstream that has never answered is more likely misnamed than down
_CLIENT_POLL_S = 0.25
_TRIES_BEFORE_A_PROBE = 3
_TRIES_AFTER_A_PROBE = 2
_REFUSALS_BEFORE_A_PROBE = 5  # Claude Code tries four times, dropping features, and some clients never give up

_log = logging.getLogger(__name__)


class Forwarder:
    """Sends a trial's requests upstream, and decides when to try again, to probe, or to stop its session."""

    def __init__(self, pricer: CallPricer, http: aiohttp.ClientSession) -> None:
        self._pricer = pricer
        self._http = http
        self._have_answered: set[str] = set()

    async def forward(
        self, session: TrialSession, request: UpstreamRequest, client: web.BaseRequest
    ) -> web.StreamResponse:
        """Return the reply for the client. Raises RefusalError or SessionClosedError if it may not be sent."""
        if not request.is_allowed:
            return error_reply(404, "Only model calls are sent to a cloud.")
        started = session.history.waiting_since()
        relay = await self._try(session, request, client, retry=False)
        if request.free or session.rules.on_errors == "ignore":
            return await relay.deliver()
        at_fault = relay.can_retry and session.history.is_known_bad(request)
        if relay.can_retry and not at_fault:
            relay, at_fault = await self._retry(session, relay, client, started)
        if relay.failure is None:
            if relay.call.state is not CallState.REFUSED:
                session.history.answered(request)
            if relay.reader.counts_refused:
                await self._stop_if_counts_repeat(session, request)
        elif (seen := client.transport is not None or not relay.can_retry) or at_fault:
            noted = session.history.failed(request, relay.failure, seen=seen, request_at_fault=at_fault)
            await self._stop_if_hopeless(session, noted)
        return await relay.deliver()

    async def blame_for_ending(self, session: TrialSession) -> Blame | None:
        """Return whose fault it is that an ended trial's last call failed, if it did and the trial can still count.

        The session is stopped if the upstream fails a probe too.
        """
        last = session.history.open_failure
        if session.stop:
            return None
        if last is None:
            silent = any(call.state is CallState.INCOMPLETE and call.status is None for call in session.calls[-1:])
            return "upstream" if silent and session.rules.on_errors == "wait" else None
        if not last.times_seen:
            return "upstream" if session.history.is_side_call(last.request) else None
        if last.request_at_fault:
            return "request"
        lasting = last.failure.kind == "refusal" or (last.times_seen > 1 and not last.failure.busy)
        if session.rules.on_errors == "rerun":
            return "request" if lasting and await self._probe(session, last.request, clock.now()) else None
        if not await self._probe(session, last.request, clock.now()):
            return None
        return "request" if last.failure.kind == "refusal" else "upstream"

    async def _retry(
        self, session: TrialSession, relay: Relay, client: web.BaseRequest, started: float
    ) -> tuple[Relay, bool]:
        """Send a failed request again until it is answered, the client leaves, or a probe shows what is at fault.

        Return the last try, and whether the request itself is at fault: it still fails, though a probe was answered.
        """
        request = relay.request
        client_retried = session.history.open_failure is not None
        tries, probed, tries_since_probe = 1, False, 0
        while relay.failure and relay.can_retry:
            session.history.failed(request, relay.failure, seen=False)
            session.count_as_waiting(clock.now() - relay.sent_at)
            # An upstream that says it is busy is believed, and not probed, until the time to wait for it is up.
            just_busy = relay.failure.busy and not self._waited_enough(session, relay, started)
            # An impatient client, or long stated waits, can use up that time in fewer tries than lead to a probe.
            few_tries = client_retried or (tries > 1 and _asks_for_long_wait(relay))
            overdue = few_tries and clock.now() - started >= session.rules.upstream_wait_s
            if not just_busy and tries_since_probe >= _TRIES_AFTER_A_PROBE:
                return relay, True
            with session.waiting():
                if not just_busy and not probed and (tries >= _TRIES_BEFORE_A_PROBE or overdue):
                    probed = await self._probe(session, request, started)
                    if not probed:
                        break
                await _wait_to_retry(relay, relay.failure, tries, started)
            if client.transport is None:
                return relay, overdue and probed
            relay = await self._try(session, request, client, retry=True)
            tries += 1
            still_busy = just_busy and relay.failure and relay.failure.busy
            if probed and not still_busy:
                tries_since_probe += 1
        return relay, False

    async def _stop_if_hopeless(self, session: TrialSession, noted: OpenFailure) -> None:
        """Stop the session if a failure that the client is about to see shows that nothing more can work."""
        failure = noted.failure
        if failure.kind == "setup":
            session.end(Stop("refused", failure.message))
        elif failure.usage_window:
            message = f"The usage window is spent. Run the same command when it reopens. {failure.message}"
            session.end(Stop("rate_limited", message, failure.retry_after_s, lasting=True))
        elif failure.kind == "rate_limit" and session.rules.on_errors == "rerun":
            session.end(Stop("rate_limited", failure.message, failure.retry_after_s))
        elif failure.kind == "refusal" and (failure.status == 403 or noted.times_seen == _REFUSALS_BEFORE_A_PROBE):
            with session.waiting():
                noted.request_at_fault = await self._probe(session, noted.request, clock.now())

    async def _stop_if_counts_repeat(self, session: TrialSession, request: UpstreamRequest) -> None:
        """Stop the session if the same request gets impossible counts again. A single slip is estimated."""
        if session.stop:
            return
        again = await self._try(session, request, None, retry=False)
        if again.reader.counts_refused:
            advice = "It did so twice. If a gateway answers from a cache of its own, give the arm a `ledger` hook."
            unknown = f"The cost of a call to {request.path} is not known."
            session.end(Stop("counts", f"{unknown} {again.call.error} {advice}"))

    async def _probe(self, session: TrialSession, failed: UpstreamRequest, started: float) -> bool:
        """Return whether the upstream answers a known good request, and stop the session if it does not."""
        request = session.history.probe_for(failed)
        _log.info("trial %s: probing %s with a request that should work", session.trial_id, request.route.upstream)
        try:
            for tries in count(1):
                relay = await self._try(session, request, None, retry=tries > 1)
                if not (relay.failure and relay.failure.passing and session.rules.on_errors == "wait"):
                    break
                tried_enough = tries >= _TRIES_BEFORE_A_PROBE or _asks_for_long_wait(relay)
                if tried_enough and self._waited_enough(session, relay, started):
                    break
                await _wait_to_retry(relay, relay.failure, tries, started)
        except RefusalError as refusal:
            session.end(refusal.stop)
            return False
        _log.info("trial %s: the probe %s", session.trial_id, "failed" if relay.failure else "was answered")
        if relay.failure:
            session.end(_stop_after_probe(session, request, relay.failure, clock.now() - started))
        return relay.failure is None

    def _waited_enough(self, session: TrialSession, relay: Relay, started: float) -> bool:
        limit_s = session.rules.upstream_wait_s
        if (
            relay.failure
            and relay.failure.may_be_misaddressed
            and relay.request.route.upstream not in self._have_answered
        ):
            limit_s = min(limit_s, FIRST_CONTACT_WAIT_S)
        return clock.now() - started >= limit_s

    async def _try(
        self, session: TrialSession, request: UpstreamRequest, client: web.BaseRequest | None, *, retry: bool
    ) -> Relay:
        """Admit, send and settle one try. With no client it is a probe."""
        reader = request.new_reader()
        call = Call(
            trial_id=session.trial_id,
            source="meter" if client is not None else "probe",
            retry=retry,
            api=reader.vendor,
            path=request.path,
            request_bytes=request.size,
            subagent=request.subagent,
        )
        relay = Relay(request, client, call, reader, hold=session.rules.on_errors == "wait" and not request.free)
        try:
            if not request.free and (reason := await self._admit(session, relay)):
                relay.refuse(reason)
            else:
                with relay.transcribed(session.transcript):
                    await self._send(relay)
                if relay.is_empty and not request.free and session.rules.on_errors != "ignore":
                    worked = any(each.state is CallState.COMPLETE and each.path == call.path for each in session.calls)
                    relay.note_empty_reply(worked_before=worked)
        except RefusalError as refusal:
            call.error = refusal.stop.message
            raise
        finally:
            self._pricer.settle(session, call, reader, CallState.FREE if request.free else relay.state)
        if call.state is CallState.COMPLETE:
            self._have_answered.add(request.route.upstream)
        return relay

    async def _send(self, relay: Relay) -> None:
        """Send one try. If a cloud says that its credentials have expired, look for new ones and send it once more."""
        unsigned, route = relay.request, relay.request.route
        for again in (False, True):
            try:
                relay.request = await unsigned.authorized()
            except CredentialsError as error:  # they worked before the run, so this may pass
                relay.refuse(str(error))
                relay.failure = Failure("outage", str(error))
                return
            await relay.send(self._http)
            relay.request = unsigned
            if relay.call.status == 400 and relay.failure:
                relay.call.status = relay.failure.status  # Bedrock's spent quota is no fault of the request
            if again or not (route.cloud and route.signs and relay.failure and relay.failure.may_be_expiry):
                return
            await asyncio.to_thread(route.cloud.forget_credentials)
            relay.failure = relay.call.error = relay.call.status = None

    async def _admit(self, session: TrialSession, relay: Relay) -> str | None:
        """Return why this one call is not sent. What ends the whole session is raised."""
        request, call = relay.request, relay.call
        if request.route.lacks_key:
            raise RefusalError(Stop("refused", f"There is no key for {request.route.upstream}. {request.route.remedy}"))
        if not can_be_bounded(request.method, request.path):
            return f"What {request.method} {call.path} costs is not in its reply, so it cannot be metered."
        if request.model is None:
            return f"{request.method} {call.path} names no model, so it cannot be priced."
        limits = relay.reader.limits()
        if region := relay.reader.region():
            limits = replace(limits, region=region)
        call.requested_model, call.requested_tier = request.model, limits.tier
        await self._pricer.admit(session, call, limits, request.model)
        if relay.client is not None and relay.client.transport is None:
            return "The client left before the call was sent."
        if session.starting_parts is None:
            session.starting_parts = relay.reader.starting_parts()
        return None


async def _wait_to_retry(relay: Relay, failure: Failure, tries: int, started: float) -> None:
    """Sleep until the next try is due, or until the client leaves."""
    delay_s = _delay_s(failure, tries)
    until = clock.now() + delay_s
    _log.info("trial %s: retry %d in %.1f s: %s", relay.call.trial_id, tries, delay_s, failure.message)
    if until - started > LONG_WAIT_S:
        warn_of_wait(_log, "Waiting for the upstream, with the next try in %.0f s. %s", delay_s, failure.message)
    while (relay.client is None or relay.client.transport) and (left_s := until - clock.now()) > 0:
        await asyncio.sleep(min(left_s, _CLIENT_POLL_S))


def _asks_for_long_wait(relay: Relay) -> bool:
    """Return whether the upstream asks for so long a wait that a few more tries would far outlast the limit."""
    return relay.failure is not None and (relay.failure.retry_after_s or 0) > LONGEST_DELAY_S


def _delay_s(failure: Failure, tries: int) -> float:
    """Return the wait before the next try, with jitter so that trials refused together do not return together."""
    own_s = min(FIRST_DELAY_S * 2.0 ** min(tries - 1, 20), LONGEST_DELAY_S) * random.uniform(0.75, 1)
    if failure.retry_after_s is None:
        return own_s
    return min(max(failure.retry_after_s, own_s if tries > 1 else 0), LONGEST_STATED_WAIT_S)


def _stop_after_probe(session: TrialSession, probe: UpstreamRequest, failure: Failure, waited_s: float) -> Stop:
    """Return why the session stops now that its probe has failed, with advice for the user."""
    if failure.kind == "setup":
        return Stop("refused", failure.message)
    if failure.status == 403:
        return Stop("refused", key_refused(probe.route, failure.message))
    if failure.kind == "refusal":
        cause = "the account or the arm's settings are at fault, and not the agent"
        return Stop("refused", f"A request that should work was refused too, so {cause}. {failure.message}")
    reason: Literal["rate_limited", "upstream"] = "rate_limited" if failure.kind == "rate_limit" else "upstream"
    if session.rules.on_errors == "rerun" and not failure.usage_window:
        return Stop(reason, failure.message, failure.retry_after_s)
    advice = "Run the same command when it works again. `upstream_wait_s` sets how long to wait."
    if waited_s < session.rules.upstream_wait_s and not failure.usage_window:
        advice = "It has not answered since this run started, so check its address."
    return Stop(reason, f"For {waited_s:.0f} s the upstream failed every try. {advice} {failure.message}", lasting=True)
