"""Runs the scheduling loop as one of any number of replicas, and answers the gateway."""

import uuid
from pathlib import Path

from lahar.api.names import DEFAULT_SCHEDULER
from lahar.runtime.binder_client import BinderClient
from lahar.runtime.host import Host, Service
from lahar.runtime.scheduler_settings import SchedulerSettings
from lahar.runtime.settings import BATCH_SCHEDULER, GATEWAY
from lahar.runtime.tasks import until_first_ends
from lahar.scheduling.scheduler import Scheduler
from lahar.v1 import scheduler_pb2_grpc
from lahar_batch_scheduler.config_file import ConfigFile
from lahar_batch_scheduler.loop import SchedulingLoop
from lahar_batch_scheduler.servicer import Servicer


class BatchSettings(SchedulerSettings):
    scheduler_config: Path | None = None
    """A config file in Volcano's format, which is read again when it changes."""


async def main(host: Host[BatchSettings]) -> None:
    config_file = ConfigFile(host.settings.scheduler_config)
    sharding = host.settings.sharding(DEFAULT_SCHEDULER)
    servicer = Servicer(host.snapshot)
    scheduler_pb2_grpc.add_SchedulerServicer_to_server(servicer, host.server)
    scheduler_pb2_grpc.add_SurveysServicer_to_server(servicer, host.server)

    async def schedule(binder: BinderClient) -> None:
        """A new config gets a new engine. Joining again fences any plan still in flight."""
        while True:
            config, prefix = config_file.config, uuid.uuid4().hex[:16]
            scheduler = Scheduler(config, prefix, on_kubernetes=bool(host.kube), sharding=sharding)
            async with host.roster() as roster:
                loop = servicer.loop = SchedulingLoop(scheduler, config, host, roster, binder)
                work = [loop.run(), config_file.wait_until_replaced(config)]
                if config.metrics:
                    # Without it, the process has no such metrics.
                    from lahar_batch_scheduler.load_poller import LoadPoller

                    work.append(LoadPoller(config.metrics, host.store, loop).run())
                await until_first_ends(*work)

    async with host.channel(host.settings.binder_address) as channel:
        await host.serve(schedule(BinderClient(channel)), config_file.follow())


SERVICE = Service(
    BATCH_SCHEDULER,
    BatchSettings,
    main,
    frozenset({GATEWAY}),
    ("lahar.v1.Scheduler", "lahar.v1.Surveys"),
)
