"""Runs the controllers while it holds their lease."""

from lahar.api.changes import Reconciler
from lahar.cluster.port import Cluster
from lahar.runtime.driver import drive
from lahar.runtime.host import Host, Service, until_first_ends
from lahar.runtime.settings import CONTROLLERS, Settings
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.workloads.controllers import kubernetes_controllers, standalone_controllers
from lahar.workloads.notices import Notices


async def main(host: Host[Settings]) -> None:
    async def run(reconciler: Reconciler, cluster: Cluster) -> None:
        await drive(reconciler, Feed(host.snapshot, reconciler.kinds, lone_starts=False), cluster)

    async def control(fence: Fence) -> None:
        cluster = host.cluster(fence)
        if host.kube:
            news = host.cluster(fence, gives_way=True)
            await until_first_ends(run(kubernetes_controllers(), cluster), run(Notices(), news))
        else:
            await run(standalone_controllers(), cluster)

    await host.serve(host.lead(control))


SERVICE = Service(CONTROLLERS, Settings, main)
