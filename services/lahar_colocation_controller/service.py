"""Serves the agents on every replica, and runs the ColocationConfigurations' controller on one."""

import asyncio
import time

import structlog

from lahar.api.colocation import AGENT_CONFIG_KEY, AGENT_CONFIG_MAP
from lahar.api.kinds import CONFIG_MAP
from lahar.api.load import FRESH_FOR
from lahar.colocation.configurations import Configurations
from lahar.runtime.driver import catch_up, drive
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import COLOCATION_AGENT, COLOCATION_CONTROLLER, ObjectKey, Settings
from lahar.runtime.tasks import until_first_ends
from lahar.store.errors import until_available
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.store.usage import put_usage
from lahar.v1 import colocation_pb2_grpc
from lahar_colocation_controller.desk import Desk
from lahar_colocation_controller.sweep import Sweep

_PERIOD = 2.0
_MOST_AGENTS = 16_384
_LARGEST_REPORT = 2**20

log = structlog.get_logger()


class ColocationSettings(Settings):
    agent_configmap: ObjectKey = f"volcano-system/{AGENT_CONFIG_MAP}"
    """The ConfigMap whose colocation-config is the agents' config."""


class _Replica:
    def __init__(self, host: Host[ColocationSettings]) -> None:
        self._host = host
        self.desk = Desk(lambda: self._feed.interrupt(), on_kubernetes=bool(host.kube))
        self._feed = Feed(host.snapshot, self.desk.steward.kinds, unplaced_pods=False)
        self._has_config = asyncio.Event()

    async def run(self) -> None:
        await until_first_ends(
            self._steer(), self._follow_config(), self._store_usage(), self._sweep()
        )

    async def _steer(self) -> None:
        await catch_up(self._feed, self.desk.steward.observe, 0, 0.0)
        await self._has_config.wait()
        self.desk.is_ready.set()
        await drive(self.desk.steward, self._feed, self._host.cluster())

    async def _follow_config(self) -> None:
        told = ""
        while True:
            try:
                found = await self._host.fetch(CONFIG_MAP, self._host.settings.agent_configmap)
            except ValueError as error:
                if told != (told := str(error)):
                    log.error("the agents' config cannot be read", cause=told)
            else:
                self.desk.configure(((found or {}).get("data") or {}).get(AGENT_CONFIG_KEY, ""))
                self._has_config.set()
            await asyncio.sleep(_PERIOD)

    async def _store_usage(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD)
            due, self.desk.usage = self.desk.usage, {}
            await until_available(lambda: put_usage(self._host.store, due))  # noqa: B023

    async def _sweep(self) -> None:
        await self.desk.is_ready.wait()
        sweep = Sweep(self.desk, self._host.store, time.time())
        while True:
            await until_available(lambda: sweep.run(time.time()))
            await asyncio.sleep(FRESH_FOR / 10)


async def main(host: Host[ColocationSettings]) -> None:
    async def configure_pods(fence: Fence) -> None:
        feed = Feed(host.snapshot, Configurations.kinds, unplaced_pods=False)
        await drive(Configurations(), feed, host.cluster(fence))

    replica = _Replica(host)
    colocation_pb2_grpc.add_ColocationServicer_to_server(replica.desk, host.server)
    await host.serve(replica.run(), host.lead(configure_pods))


SERVICE = Service(
    COLOCATION_CONTROLLER,
    ColocationSettings,
    main,
    callers=frozenset({COLOCATION_AGENT}),
    rpc_services=("lahar.v1.Colocation",),
    most_calls=lambda _: _MOST_AGENTS,
    server_options={"grpc.max_receive_message_length": _LARGEST_REPORT},
)
