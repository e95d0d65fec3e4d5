"""Runs the controllers while it holds their lease."""

from lahar.api.changes import Reconciler
from lahar.cluster.port import Cluster
from lahar.discovery.controller import DiscoveryController
from lahar.discovery.node_counts import NodeCounter
from lahar.runtime.driver import drive
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import CONTROLLERS
from lahar.runtime.tasks import until_first_ends
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.workloads.controllers import Together, kubernetes_controllers, standalone_controllers
from lahar.workloads.notices import Notices
from lahar_controllers.fetching import Fetcher
from lahar_controllers.monitor import Monitor
from lahar_controllers.settings import ControllerSettings


async def main(host: Host[ControllerSettings]) -> None:
    def feed_for(reconciler: Reconciler) -> Feed:
        return Feed(host.snapshot, reconciler.kinds, lone_starts=False)

    async def run_with_hypernodes(others: Reconciler, cluster: Cluster) -> None:
        """On the others' feed, since one more would read every pod's change again."""
        with Monitor() as monitor:
            discovery = DiscoveryController(monitor.show)
            together = Together([others, discovery, NodeCounter()])
            feed = feed_for(together)
            fetcher = Fetcher(host, discovery, feed.interrupt)
            await until_first_ends(drive(together, feed, cluster), fetcher.run())

    async def control(fence: Fence) -> None:
        cluster = host.cluster(fence)
        if host.kube:
            jobs, news = kubernetes_controllers(), host.cluster(fence, gives_way=True)
            await until_first_ends(
                drive(jobs, feed_for(jobs), cluster), run_with_hypernodes(Notices(), news)
            )
        else:
            await run_with_hypernodes(standalone_controllers(), cluster)

    await host.serve(host.lead(control))


SERVICE = Service(CONTROLLERS, ControllerSettings, main)
