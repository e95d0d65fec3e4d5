"""The RPCs of lahar.v1.Gateway, in a standalone stack."""

import time
from collections.abc import AsyncIterator

from lahar.api import kinds
from lahar.api.kinds import find_kind
from lahar.api.objects import key_of
from lahar.api.sandboxes import RUNTIME_KINDS
from lahar.api.serving import SERVING_KINDS
from lahar.cluster.port import Cluster
from lahar.runtime.disk import Disk, DiskFullError
from lahar.runtime.guard import Context
from lahar.runtime.settings import (
    COLOCATION_CONTROLLER,
    GLOBAL_CONTROLLER,
    SANDBOX_MANAGER,
    SERVING_CONTROLLER,
)
from lahar.store.snapshot import Snapshot
from lahar.v1 import gateway_pb2 as pb
from lahar.v1 import survey_pb2 as survey
from lahar.v1.gateway_pb2_grpc import GatewayServicer
from lahar_gateway.applying import apply
from lahar_gateway.deleting import delete
from lahar_gateway.explaining import Explainer
from lahar_gateway.listing import as_json, list_page
from lahar_gateway.logs import LogRelay
from lahar_gateway.lookup import Lookup
from lahar_gateway.room import room
from lahar_gateway.scope import key_in, require
from lahar_gateway.submitting import submit
from lahar_gateway.surveying import Surveyor
from lahar_gateway.typed_jobs import job_of
from lahar_gateway.watching import watch

# The controllers that not every stack runs, with the flag of each.
_OPTIONAL = {
    kinds.COLOCATION_CONFIGURATION: (COLOCATION_CONTROLLER, "--colocation"),
    **dict.fromkeys(
        (kinds.CLUSTER, kinds.DATA_SOURCE_CLAIM, kinds.HYPER_JOB), (GLOBAL_CONTROLLER, "--global")
    ),
    **dict.fromkeys(RUNTIME_KINDS, (SANDBOX_MANAGER, "--sandboxes")),
    **dict.fromkeys(SERVING_KINDS, (SERVING_CONTROLLER, "--serving")),
}


class Gateway(GatewayServicer):
    def __init__(
        self,
        snapshot: Snapshot,
        cluster: Cluster,
        disk: Disk,
        explainer: Explainer,
        surveyor: Surveyor,
        logs: LogRelay,
        *,
        keeps_busy_queues: bool,
    ) -> None:
        self._snapshot = snapshot
        self._lookup = Lookup(snapshot)
        self._cluster = cluster
        self._disk = disk
        self._explainer = explainer
        self._surveyor = surveyor
        self._logs = logs
        self._keeps_busy_queues = keeps_busy_queues

    async def SubmitJob(self, request: pb.SubmitJobRequest, _: Context) -> pb.SubmitJobResponse:
        try:
            self._disk.require(request.ByteSize())
        except DiskFullError:
            self._disk.require(is_new_work=False)  # Before Redis is asked, which may have exited.
            # A repeat must succeed, and writes nothing.
            if not await self._lookup.job(key_of(job_of(request))):
                raise
        return await submit(request, self._lookup, self._cluster)

    async def Apply(self, request: pb.ApplyRequest, _: Context) -> pb.ApplyResponse:
        response = await apply(request, self._lookup, self._cluster, self._disk)
        for kind in _OPTIONAL.keys() & {each.kind for each in response.results}:
            service, flag = _OPTIONAL[kind]
            if not await self._snapshot.is_led(service, time.time()):
                for each in (result for result in response.results if result.kind == kind):
                    each.warnings.append(f"nothing acts on it until `lahar up {flag}` runs")
        return response

    async def Get(self, request: pb.GetRequest, _: Context) -> pb.GetResponse:
        kind = find_kind(request.kind)
        key = key_in(kind, request.namespace, request.name)
        return pb.GetResponse(json=as_json(await require(self._snapshot, kind.name, key)))

    async def List(self, request: pb.ListRequest, _: Context) -> pb.ListResponse:
        return await list_page(request, self._snapshot)

    def Watch(self, request: pb.WatchRequest, _: Context) -> AsyncIterator[pb.WatchResponse]:
        return watch(request, self._snapshot)

    async def Delete(self, request: pb.DeleteRequest, _: Context) -> pb.DeleteResponse:
        await delete(request, self._lookup, self._cluster, mind_pods=self._keeps_busy_queues)
        return pb.DeleteResponse()

    def Logs(self, request: pb.LogsRequest, _: Context) -> AsyncIterator[pb.LogsResponse]:
        return self._logs.stream(request)

    async def Explain(self, request: pb.ExplainRequest, _: Context) -> pb.ExplainResponse:
        return await self._explainer.explain(request)

    async def Room(self, request: pb.RoomRequest, _: Context) -> pb.RoomResponse:
        return await room(request, self._explainer.schedulers.batch)

    async def Identify(self, request: pb.IdentifyRequest, _: Context) -> pb.IdentifyResponse:
        return pb.IdentifyResponse()

    async def Overview(
        self, request: survey.OverviewRequest, _: Context
    ) -> survey.OverviewResponse:
        return await self._surveyor.overview(request)

    async def QueueUse(
        self, request: survey.QueueUseRequest, _: Context
    ) -> survey.QueueUseResponse:
        return await self._surveyor.queue_use(request)

    async def NodeUse(self, request: survey.NodeUseRequest, _: Context) -> survey.NodeUseResponse:
        return await self._surveyor.node_use(request)

    async def TopologyUse(
        self, request: survey.TopologyUseRequest, _: Context
    ) -> survey.TopologyUseResponse:
        return await self._surveyor.topology_use(request)
