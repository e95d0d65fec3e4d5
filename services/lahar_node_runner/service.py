"""The node runner's settings, and its life from start to clean stop."""

import asyncio
from contextlib import nullcontext
from pathlib import Path

import structlog
from pydantic import Field

from lahar.api.errors import LaharError
from lahar.api.resources import CPU, amount_of
from lahar.runtime.disk import DiskSettings
from lahar.runtime.driver import drive
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import GATEWAY, NODE_RUNNER
from lahar.runtime.tasks import until_first_ends
from lahar.standalone.own_cgroup import room_for_pods
from lahar.store.feed import REST, Feed
from lahar.store.leases import Fence
from lahar.v1 import runner_pb2, runner_pb2_grpc
from lahar_node_runner.fleet import Fleet
from lahar_node_runner.local.cgroups import PodGroups
from lahar_node_runner.local.folders import NodeFolder
from lahar_node_runner.local.isolation import Isolation, find_isolation
from lahar_node_runner.local.kubelet import LocalKubelet
from lahar_node_runner.local.machine import survey
from lahar_node_runner.logs import LogsServicer
from lahar_node_runner.rules.limitations import IMAGE_NOTE

_LOCAL_REST = 0.01  # Someone waits for a real pod to start.

log = structlog.get_logger()


class RunnerSettings(DiskSettings):
    simulated_nodes: int = Field(default=0, ge=0, le=100_000)
    """How many simulated nodes to register."""
    local_node: bool | None = None
    """Run pods on this machine (default: only when there are no simulated nodes)."""
    cgroups: bool = True
    """Put local pods in cgroups, where that is allowed, so that their limits hold."""
    colocation: bool = False
    """A colocation agent runs here, so the node's batch resources and evicting taint stay."""
    sandboxes: bool = False
    """Run the pods of sandboxes, shut in by bubblewrap."""
    allow_unisolated_sandboxes: bool = False
    """Where bubblewrap does not work, run them as plain processes with this user's rights."""
    sandbox_folders: str = ""
    """Folders that every sandbox may read, such as a virtual environment, with colons between."""

    @property
    def has_local_node(self) -> bool:
        return not self.simulated_nodes if self.local_node is None else self.local_node

    @property
    def store_reserve(self) -> int:
        """What pods' logs must leave free: nothing, unless they share the store's disk."""
        folder = self.store_folder
        is_shared = folder and folder.stat().st_dev == self.home.stat().st_dev
        return self.disk_reserve if is_shared else 0


async def _main(host: Host[RunnerSettings]) -> None:
    if host.kube:
        await _run_on_kubernetes(host)
        return
    settings = host.settings
    with (
        room_for_pods(settings.home)
        if settings.has_local_node and settings.cgroups
        else nullcontext()
    ):
        await _run_standalone(host)


async def _run_on_kubernetes(host: Host[RunnerSettings]) -> None:
    from lahar_node_runner.on_kubernetes import SimulatedFleet

    if host.settings.local_node:
        raise LaharError("--local-node: on Kubernetes, only kubelets run real pods")

    async def lead(fence: Fence) -> None:
        fleet = SimulatedFleet(host.settings.simulated_nodes)
        feed = Feed(host.snapshot, fleet.kinds, unplaced_pods=False)
        heartbeats = fleet.beat_for_ever(host.require_kube())
        await until_first_ends(drive(fleet, feed, host.cluster(fence)), heartbeats)

    await host.serve(host.lead(lead))


def _isolation(settings: RunnerSettings) -> Isolation | None:
    if not settings.sandboxes:
        return None
    shared = [Path(each) for each in settings.sandbox_folders.split(":") if each]
    return find_isolation(settings.home, shared, may_do_without=settings.allow_unisolated_sandboxes)


async def _run_standalone(host: Host[RunnerSettings]) -> None:
    settings = host.settings
    folder = NodeFolder(settings.home)
    machine = None
    if settings.has_local_node:
        machine = survey(folder, settings.home, _isolation(settings), settings.store_reserve)
    millicores = amount_of(CPU, machine.capacity[CPU]) if machine and settings.cgroups else None
    groups = PodGroups(settings.home, millicores, colocation=settings.colocation)
    if machine:
        log.info(IMAGE_NOTE, node=machine.name, capacity=machine.capacity)
        # Before it serves: by then the agent finds the pod root, or the user has heard of none.
        with folder.claim() as is_ours:
            if is_ours:
                groups.open([record.pod for each in folder.pods() if (record := each.load())])

    rest = _LOCAL_REST if machine else REST

    async def lead(fence: Fence) -> None:
        cluster = host.cluster(fence)
        while True:
            with folder.claim() as is_ours:
                if is_ours:
                    local = LocalKubelet(machine, folder, groups, host.snapshot)
                    fleet = Fleet(settings.simulated_nodes, local, colocation=settings.colocation)
                    feed = Feed(host.snapshot, fleet.kinds, unplaced_pods=False, rest=rest)
                    await until_first_ends(drive(fleet, feed, cluster), local.run(cluster))
            log.warning("waiting for another node runner to let go of the pods")
            await asyncio.sleep(1)

    runner_pb2_grpc.add_RunnerServicer_to_server(LogsServicer(host.snapshot, folder), host.server)
    await host.serve(host.lead(lead))

    # Only a clean stop gets here. After a failure the pods run on, for the next runner to adopt.
    with folder.claim() as is_ours:
        if is_ours:
            off = LocalKubelet(None, folder, PodGroups(settings.home), host.snapshot)
            await off.shut_down(host.cluster())


SERVICE = Service(
    NODE_RUNNER,
    RunnerSettings,
    _main,
    callers=frozenset({GATEWAY}),
    rpc_services=(runner_pb2.DESCRIPTOR.services_by_name["Runner"].full_name,),
)
