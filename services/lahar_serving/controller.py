"""The serving controller as a process. One replica leads."""

import asyncio
import time

from pydantic import Field

from lahar.api.changes import Change
from lahar.api.kinds import AUTOSCALING_POLICY
from lahar.api.work_queue import earliest
from lahar.runtime.driver import catch_up, write
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import SERVING_CONTROLLER, Settings
from lahar.runtime.tasks import until_first_ends
from lahar.serving.groups.controller import ServingController
from lahar.serving.scaling.autoscaler import Autoscaler
from lahar.serving.scaling.meter import Readings
from lahar.store.errors import until_available
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.store.serving import REPORT_EVERY, read_drained
from lahar_serving.fetching import open_client
from lahar_serving.measuring import Surveyor

_BETWEEN_LOOKS_AT_ROUTERS = 0.1


class ControllerSettings(Settings):
    autoscale_seconds: float = Field(default=15, ge=0.1)
    """How often the engines' load is read, and so the span of a rate."""
    prometheus_servers: list[str] = Field(default_factory=list)
    """On Kubernetes, the URLs that an AutoscalingPolicy may query, as JSON."""


class _Term:
    def __init__(self, host: Host[ControllerSettings], fence: Fence) -> None:
        self._host = host
        self._cluster = host.cluster(fence)
        self._groups = ServingController(on_kubernetes=bool(host.kube))
        self._autoscaler = Autoscaler(self._groups.serving)
        self._feed = Feed(host.snapshot, self._groups.kinds | {AUTOSCALING_POLICY})
        self._readings: Readings | None = None

    async def run(self) -> None:
        await until_first_ends(self._steer(), self._measure(), self._watch_routers())

    def _observe(self, change: Change) -> None:
        (self._autoscaler if change.kind == AUTOSCALING_POLICY else self._groups).observe(change)

    async def _steer(self) -> None:
        written = 0
        while True:
            due = earliest(self._groups.next_due(), 0.0 if self._readings else None)
            await catch_up(self._feed, self._observe, written, due)
            readings, self._readings = self._readings, None
            # Never both at once, or a status would move the version that the scaling names.
            writes = self._autoscaler.decide(readings, time.time()) if readings else None
            writes = writes or self._groups.step(time.time())
            written = await write(self._cluster, writes, self._groups.refused)

    async def _measure(self) -> None:
        settings = self._host.settings
        # Standalone, whoever writes a policy can run any program anyway.
        servers = [url.rstrip("/") for url in settings.prometheus_servers]
        async with open_client(verifies=True) as client:
            surveyor = Surveyor(client, servers if self._host.kube else None)
            while True:
                await asyncio.sleep(settings.autoscale_seconds)
                self._readings = await surveyor.read(*self._autoscaler.wanted())
                self._feed.interrupt()

    async def _watch_routers(self) -> None:
        await asyncio.sleep(2 * REPORT_EVERY * bool(self._host.kube))  # A new mirror knows none.
        while True:
            await asyncio.sleep(_BETWEEN_LOOKS_AT_ROUTERS)
            if self._groups.waits_for_routers:
                self._groups.hear_routers(
                    await until_available(lambda: read_drained(self._host.store))
                )
                self._feed.interrupt()
            else:
                # What was heard while no router ran would let the next pods go at once.
                self._groups.hear_routers(lambda _: False)


async def _main(host: Host[ControllerSettings]) -> None:
    await host.serve(host.lead(lambda fence: _Term(host, fence).run()))


SERVICE = Service(SERVING_CONTROLLER, ControllerSettings, _main, serves_grpc=False)
