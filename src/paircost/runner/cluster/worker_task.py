"""The Dask task that each worker runs: it links a station to the coordinator for as long as the task is wanted."""

import asyncio
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import Client, Queue, get_worker, secede
from nacl.public import Box, PrivateKey, PublicKey

from paircost.record.store import RecordWriteError
from paircost.runner.cluster.link import Link
from paircost.runner.cluster.station import Station

LOOK_EVERY_S = 0.5
PATIENCE_S = 60  # with the scheduler


def versions() -> str:
    """The same code and the same price list, or two workers could charge differently for one call."""
    return " with ".join(f"{name} {version(name)}" for name in ("paircost", "genai-prices"))


def serve(name: str, coordinator_inbox: str, coordinator_key: bytes) -> None:
    secede()  # it mostly waits, and a killed coordinator's task must not keep the next one's from a thread
    asyncio.run(_serve(get_worker(), name, coordinator_inbox, coordinator_key))


async def _serve(worker: Any, name: str, coordinator_inbox: str, coordinator_key: bytes) -> None:
    # Dask gives a client of this name the worker's own certificate.
    options = {"name": "worker", "security": worker.security, "set_as_default": False}
    async with Client(worker.scheduler.address, asynchronous=True, **options) as client:
        inbox, outbox = await Queue(name, client), await Queue(coordinator_inbox, client)
        key, link = PrivateKey.generate(), Link()
        box, sender = Box(key, PublicKey(coordinator_key)), [name, bytes(key.public_key)]

        async def receive() -> None:
            while True:
                link.receive(box.decrypt(await inbox.get()))

        async with Station(link, _tls_keys(worker.security)):
            await outbox.put([*sender, versions()])
            send = link.send_through(lambda batch: outbox.put([*sender, bytes(box.encrypt(batch))]))
            duties = [asyncio.create_task(each) for each in (receive(), send, _while_wanted(client, worker, name))]
            ends: list[asyncio.Future[Any]] = [*duties, link.closed]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            link.close(RecordWriteError("The run's coordinator is gone."))
            for duty in duties:
                duty.cancel()
            await asyncio.gather(*duties, link.wound_up(), return_exceptions=True)
        inbox.close()
        outbox.close()


async def _while_wanted(client: Any, worker: Any, name: str) -> None:
    """The scheduler forgets a task when its client dies, and when it gives the worker up."""
    while True:
        async with asyncio.timeout(PATIENCE_S):
            running = await client.processing([worker.address])
        if name not in running.get(worker.address, ()):
            return
        await asyncio.sleep(LOOK_EVERY_S)


def _tls_keys(security: Any) -> list[Path]:
    """With one of these, an agent could run code on every worker. A key may lie in its certificate's file."""
    roles = ("worker", "client", "scheduler")
    named = (getattr(security, f"tls_{role}_{part}") for role in roles for part in ("key", "cert"))
    return [Path(name).absolute() for name in named if name and "\n" not in name]
