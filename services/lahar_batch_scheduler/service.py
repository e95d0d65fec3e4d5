"""Runs the scheduling loop as one of any number of replicas, and answers Explain."""

import uuid
from pathlib import Path

from lahar.api.kinds import POD, find_kind
from lahar.api.names import DEFAULT_SCHEDULER
from lahar.runtime.binder_client import BinderClient
from lahar.runtime.explanations import encode_wait, not_seen
from lahar.runtime.host import Host, Service, until_first_ends
from lahar.runtime.scheduler_settings import SchedulerSettings
from lahar.runtime.settings import BATCH_SCHEDULER, GATEWAY
from lahar.scheduling.records import Standing
from lahar.scheduling.scheduler import Scheduler
from lahar.store.errors import UnavailableError
from lahar.v1 import gateway_pb2, scheduler_pb2_grpc
from lahar_batch_scheduler.config_file import ConfigFile
from lahar_batch_scheduler.loop import SchedulingLoop


class BatchSettings(SchedulerSettings):
    scheduler_config: Path | None = None
    """A config file in Volcano's format, which is read again when it changes."""


class Explainer(scheduler_pb2_grpc.SchedulerServicer):
    """Any replica can answer, since each follows the whole cluster."""

    loop: SchedulingLoop | None = None

    async def Explain(
        self, request: gateway_pb2.ExplainRequest, context: object
    ) -> gateway_pb2.ExplainResponse:
        if not self.loop or not self.loop.is_loaded:
            raise UnavailableError("this scheduler is still loading")
        scheduler, kind = self.loop.scheduler, find_kind(request.kind)
        key = kind.key(request.namespace, request.name)
        pod = scheduler.state.pods.get(key) if kind.name == POD else None
        gang = pod.gang if pod else None if kind.name == POD else scheduler.state.gangs.get(key)
        if not gang:
            raise not_seen(kind.name, key)

        is_placed = (
            pod and pod.standing not in (Standing.WAITING, Standing.BARRED) and not pod.is_binding
        )
        return encode_wait(None if is_placed else (pod and pod.bar) or scheduler.explain(gang))


async def main(host: Host[BatchSettings]) -> None:
    config_file = ConfigFile(host.settings.scheduler_config)
    sharding = host.settings.sharding(DEFAULT_SCHEDULER)
    explainer = Explainer()
    scheduler_pb2_grpc.add_SchedulerServicer_to_server(explainer, host.server)

    async def schedule(binder: BinderClient) -> None:
        """A new config gets a new engine. Joining again fences any plan still in flight."""
        while True:
            config, prefix = config_file.config, uuid.uuid4().hex[:16]
            scheduler = Scheduler(config, prefix, on_kubernetes=bool(host.kube), sharding=sharding)
            async with host.roster() as roster:
                loop = explainer.loop = SchedulingLoop(scheduler, host, roster, binder)
                await until_first_ends(loop.run(), config_file.wait_until_replaced(config))

    async with host.channel(host.settings.binder_address) as channel:
        await host.serve(schedule(BinderClient(channel)), config_file.follow())


SERVICE = Service(
    BATCH_SCHEDULER, BatchSettings, main, frozenset({GATEWAY}), ("lahar.v1.Scheduler",)
)
