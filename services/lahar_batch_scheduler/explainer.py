"""Answers Explain."""


from lahar.api.kinds import POD, find_kind
from lahar.runtime.explanations import encode_wait, not_seen
from lahar.scheduling.records import Standing
from lahar.scheduling.scheduler import Scheduler
from lahar.store.errors import UnavailableError
from lahar.v1 import gateway_pb2, scheduler_pb2_grpc
from lahar_batch_scheduler.loop import SchedulingLoop


class Explainer(scheduler_pb2_grpc.SchedulerServicer):
    """Any replica can answer, since each follows the whole cluster."""

    loop: SchedulingLoop | None = None

    async def Explain(
        self, request: gateway_pb2.ExplainRequest, context: object
    ) -> gateway_pb2.ExplainResponse:
        if not self.loop or not self.loop.is_loaded:
            raise UnavailableError("this scheduler is still loading")
        return await self.loop.ask(lambda scheduler: self._answer(scheduler, request))

    def _answer(
        self, scheduler: Scheduler, request: gateway_pb2.ExplainRequest
    ) -> gateway_pb2.ExplainResponse:
        kind = find_kind(request.kind)
        key = kind.key(request.namespace, request.name)
        pod = scheduler.state.pods.get(key) if kind.name == POD else None
        gang = pod.gang if pod else None if kind.name == POD else scheduler.state.gangs.get(key)
        if not gang:
            raise not_seen(kind.name, key)

        is_placed = (
            pod and pod.standing not in (Standing.WAITING, Standing.BARRED) and not pod.is_binding
        )
        return encode_wait(None if is_placed else (pod and pod.bar) or scheduler.explain(gang))
