"""Runs the controllers while it holds their lease."""

from lahar.cluster.standalone import StandaloneCluster
from lahar.runtime.driver import drive
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import CONTROLLERS, Settings
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.workloads.controllers import standalone_controllers


async def main(host: Host[Settings]) -> None:
    async def control(fence: Fence) -> None:
        controllers = standalone_controllers()
        feed = Feed(host.snapshot, controllers.kinds)
        await drive(controllers, feed, StandaloneCluster(host.store, fence))

    await host.serve(host.lead(control))


SERVICE = Service(CONTROLLERS, Settings, main)
