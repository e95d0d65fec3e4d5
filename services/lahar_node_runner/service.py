"""The node runner's settings, and its life from start to clean stop."""

from pydantic import Field

from lahar.api.changes import Change, Write
from lahar.api.kinds import NODE, POD
from lahar.api.work_queue import earliest
from lahar.cluster.standalone import StandaloneCluster
from lahar.runtime.driver import drive
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import GATEWAY, NODE_RUNNER, Settings
from lahar.simulation.kubelet import SimulatedKubelet
from lahar.store.leases import Fence
from lahar_node_runner.nodes import SimulatedNodes


class RunnerSettings(Settings):
    simulated_nodes: int = Field(default=0, ge=0, le=100_000)
    """How many simulated nodes to register."""
    local_node: bool | None = None
    """Run pods on this machine (default: only when there are no simulated nodes)."""


class _Nodes:
    kinds = frozenset({NODE, POD})

    def __init__(self, count: int) -> None:
        self._nodes = SimulatedNodes(count)
        self._kubelet = SimulatedKubelet()

    def observe(self, change: Change) -> None:
        if change.kind == NODE:
            self._nodes.observe(change)
        self._kubelet.observe(change)

    def step(self, now: float) -> list[Write]:
        return self._nodes.step(now) + self._kubelet.step(now)

    def next_due(self) -> float | None:
        return earliest(self._nodes.next_due(), self._kubelet.next_due())


async def _main(host: Host[RunnerSettings]) -> None:
    async def lead(fence: Fence) -> None:
        cluster = StandaloneCluster(host.store, fence)
        await drive(_Nodes(host.settings.simulated_nodes), host.snapshot, cluster)

    await host.serve(host.lead(lead))


SERVICE = Service(NODE_RUNNER, RunnerSettings, _main, frozenset({GATEWAY}))
