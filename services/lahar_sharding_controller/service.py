"""Runs the sharding controller while it holds its lease."""

import asyncio
import time

from lahar.api.times import parse_duration
from lahar.runtime.driver import drive
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import SHARDING_CONTROLLER
from lahar.runtime.tasks import until_first_ends
from lahar.store.connection import Store
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.store.usage import fresh_usage
from lahar.workloads.sharding.controller import ShardingController
from lahar_sharding_controller.monitor import MEASURED, Monitor
from lahar_sharding_controller.settings import ShardingSettings

_MEAN_OVER = 300.0  # A node that changes shards should not do so for a spike.
_LONGEST_BETWEEN_READS = 10.0


async def main(host: Host[ShardingSettings]) -> None:
    settings = host.settings
    period = parse_duration(settings.shard_sync_period)

    async def follow_usage(controller: ShardingController, feed: Feed) -> None:
        while True:
            await asyncio.sleep(min(period, _LONGEST_BETWEEN_READS))
            await _measure(controller, host.store)
            feed.interrupt()

    async def control(fence: Fence) -> None:
        with Monitor() as monitor:
            controller = ShardingController(
                settings.rules, period, monitor.show, syncs_early=settings.enable_node_event_trigger
            )
            feed = Feed(host.snapshot, controller.kinds, unplaced_pods=False, lone_starts=False)
            work = []
            if settings.shard_utilisation == "measured":
                # Before the first step, or a successor would move nodes by their requests.
                await _measure(controller, host.store)
                work.append(follow_usage(controller, feed))
            await until_first_ends(drive(controller, feed, host.cluster(fence)), *work)

    await host.serve(host.lead(control))


async def _measure(controller: ShardingController, store: Store) -> None:
    usage = await fresh_usage(store, time.time())
    controller.measure({node: each.over(_MEAN_OVER)[0] for node, each in usage.items()})
    MEASURED.set(len(usage))


SERVICE = Service(SHARDING_CONTROLLER, ShardingSettings, main)
