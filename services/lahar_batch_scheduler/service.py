"""Runs the scheduling loop while it holds the lease, and answers Explain."""

import uuid
from pathlib import Path

import grpc

from lahar.api.kinds import POD, find_kind
from lahar.runtime.guard import RpcError
from lahar.runtime.host import Host, Service, until_first_ends
from lahar.runtime.settings import BATCH_SCHEDULER, BINDER, GATEWAY, Settings, default_address
from lahar.scheduling.records import Standing
from lahar.scheduling.scheduler import Scheduler
from lahar.store.errors import UnavailableError
from lahar.store.leases import Fence
from lahar.v1 import gateway_pb2, scheduler_pb2_grpc
from lahar_batch_scheduler.binder_client import BinderClient
from lahar_batch_scheduler.config_file import ConfigFile
from lahar_batch_scheduler.loop import SchedulingLoop


class SchedulerSettings(Settings):
    binder_address: str = default_address(BINDER)
    """The binder's host:port."""
    scheduler_config: Path | None = None
    """A config file in Volcano's format, which is read again when it changes."""


class Explainer(scheduler_pb2_grpc.SchedulerServicer):
    loop: SchedulingLoop | None = None

    async def Explain(
        self, request: gateway_pb2.ExplainRequest, context: object
    ) -> gateway_pb2.ExplainResponse:
        if not self.loop or self.loop.feed.revision < 0:
            raise UnavailableError("this scheduler is not the active one, or is still loading")
        scheduler, kind = self.loop.scheduler, find_kind(request.kind)
        key = kind.key(request.namespace, request.name)
        pod = scheduler.state.pods.get(key) if kind.name == POD else None
        gang = pod.gang if pod else None if kind.name == POD else scheduler.state.gangs.get(key)
        if not gang:
            raise RpcError(
                grpc.StatusCode.NOT_FOUND, f"the scheduler has not seen {kind.name} {key}"
            )

        is_placed = (
            pod and pod.standing not in (Standing.WAITING, Standing.BARRED) and not pod.is_binding
        )
        wait = None if is_placed else (pod and pod.bar) or scheduler.explain(gang)
        if not wait:
            return gateway_pb2.ExplainResponse(message="no pod of it waits for a node")
        return gateway_pb2.ExplainResponse(
            waiting=True,
            reason=wait.reason,
            message=wait.message,
            remedy=wait.remedy,
            rejected_nodes=wait.rejected_nodes,
        )


async def main(host: Host[SchedulerSettings]) -> None:
    config_file = ConfigFile(host.settings.scheduler_config)
    explainer = Explainer()
    scheduler_pb2_grpc.add_SchedulerServicer_to_server(explainer, host.server)

    async with host.channel(host.settings.binder_address) as channel:
        binder = BinderClient(channel)

        async def schedule(fence: Fence) -> None:
            """Returns on a new config. The next lease's token fences any plan still in flight."""
            config = config_file.config
            scheduler = Scheduler(config, uuid.uuid4().hex[:16], on_kubernetes=bool(host.kube))
            loop = explainer.loop = SchedulingLoop(scheduler, fence, host.snapshot, binder)
            work = loop.run(host.cluster(fence), host.cluster(fence, gives_way=True))
            try:
                await until_first_ends(work, config_file.wait_until_replaced(config))
            finally:
                explainer.loop = None

        await host.serve(host.lead(schedule), config_file.follow())


SERVICE = Service(
    BATCH_SCHEDULER, SchedulerSettings, main, frozenset({GATEWAY}), ("lahar.v1.Scheduler",)
)
