"""Runs the sharding controller while it holds its lease."""

from lahar.api.times import parse_duration
from lahar.runtime.driver import drive
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import SHARDING_CONTROLLER
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.workloads.sharding.controller import ShardingController
from lahar_sharding_controller.monitor import Monitor
from lahar_sharding_controller.settings import ShardingSettings


async def main(host: Host[ShardingSettings]) -> None:
    settings = host.settings

    async def control(fence: Fence) -> None:
        with Monitor() as monitor:
            controller = ShardingController(
                settings.rules,
                parse_duration(settings.shard_sync_period),
                monitor.show,
                syncs_early=settings.enable_node_event_trigger,
            )
            feed = Feed(host.snapshot, controller.kinds, unplaced_pods=False, lone_starts=False)
            await drive(controller, feed, host.cluster(fence))

    await host.serve(host.lead(control))


SERVICE = Service(SHARDING_CONTROLLER, ShardingSettings, main)
