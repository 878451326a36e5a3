"""One cap and one record for every worker: a worker's meter sends no call until the coordinator has booked it."""

from decimal import Decimal

from paircost.record.rows import Call
from paircost.runner.cluster.link import Link
from paircost.runner.session import Session


class RemoteBooks:
    """The worker's end."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def reserve(self, call: Call, worst_case: Decimal) -> None:
        call.reserved_usd = call.held_usd = await self._link.ask("reserve", call, worst_case)

    def settle(self, call: Call) -> None:
        self._link.tell("settle", call)


class WorkerAccount:
    """The coordinator's end."""

    def __init__(self, link: Link, session: Session) -> None:
        self._session = session
        self._open: dict[str, Call] = {}
        link.answers({"reserve": self._reserve})
        link.listens({"settle": self._settle, "save": session.store.save, "priced": session.prices.card})

    def write_off(self) -> None:
        """A call whose end will never be heard of costs its reserve, as its row already says."""
        while self._open:
            _id, call = self._open.popitem()
            self._session.budget.settle(call.reserved_usd, call.reserved_usd)

    async def _reserve(self, call: Call, worst_case: Decimal) -> Decimal:
        self._open[call.id] = call
        await self._session.books.reserve(call, worst_case)
        return call.reserved_usd

    def _settle(self, call: Call) -> None:
        if booked := self._open.pop(call.id, None):
            call.reserved_usd = booked.reserved_usd  # the worker may have stopped waiting just as it was granted
        self._session.books.settle(call)
