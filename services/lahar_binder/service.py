"""The Binder API."""

import time
from collections.abc import AsyncIterator

from prometheus_client import Counter
from pydantic import Field

from lahar.api.errors import LaharError
from lahar.api.plans import Plan
from lahar.runtime.host import Host, Service
from lahar.runtime.plan_messages import decode_new_pods, decode_plan, encode_verdict
from lahar.runtime.settings import AGENT_SCHEDULER, BATCH_SCHEDULER, BINDER, Settings
from lahar.store.leases import Fence
from lahar.store.ledger import Ledger
from lahar.v1 import binder_pb2, binder_pb2_grpc
from lahar_binder.intents import Intents
from lahar_binder.victims import KubernetesIntents

_LONGEST_STREAM = 600.0
_PLANS = Counter("lahar_plans", "Plans, by how they ended", ["outcome"])
_COMMITTED = _PLANS.labels("committed")
_PODS = Counter("lahar_pods_bound", "Pods in committed plans")
_HOLD_CHANGES = Counter("lahar_hold_changes", "Committed plans, by what became of a hold", ["to"])


class BinderSettings(Settings):
    concurrent_bindings: int = Field(default=32, ge=1, le=256)
    """On Kubernetes, how many Bindings are on their way at once."""
    volume_bind_seconds: int = Field(default=600, ge=1, le=86400)
    """On Kubernetes, how long placed pods keep their room while their claims are not bound."""


class Binder(binder_pb2_grpc.BinderServicer):
    def __init__(self, ledger: Ledger, intents: Intents) -> None:
        self._ledger = ledger
        self._intents = intents

    async def Commit(
        self, request: binder_pb2.CommitRequest, context: object
    ) -> binder_pb2.CommitResponse:
        plans = [decode_plan(plan) for plan in request.plans]
        fence = _fence_of(request)
        _check_plans(plans)
        verdicts, revision = await self._ledger.commit(fence, request.revision, plans)
        victims: dict[str, None] = {}
        for plan, verdict in zip(plans, verdicts, strict=True):
            _PLANS.labels(verdict.conflict or "committed").inc()
            if not verdict.conflict:
                _count_committed(plan)
                victims.update((each.pod, None) for each in plan.evictions)
        if victims:
            revision = max(revision, await self._intents.evict([*victims]))
        return binder_pb2.CommitResponse(verdicts=map(encode_verdict, verdicts), revision=revision)

    async def Propose(
        self, proposals: AsyncIterator[binder_pb2.Proposal], context: object
    ) -> AsyncIterator[binder_pb2.CommitResponse]:
        ends_at = time.monotonic() + _LONGEST_STREAM
        async for proposal in proposals:
            if time.monotonic() > ends_at:
                return
            if proposal.HasField("create"):
                yield await self._create(proposal.create)
            else:
                yield await self.Commit(proposal.commit, context)

    async def Release(
        self, request: binder_pb2.ReleaseRequest, context: object
    ) -> binder_pb2.ReleaseResponse:
        await self._ledger.release(request.pod, request.uid)
        return binder_pb2.ReleaseResponse()

    async def _create(self, request: binder_pb2.CreateRequest) -> binder_pb2.CommitResponse:
        pods = [decode_new_pods(each) for each in request.pods]
        verdicts, revision = await self._ledger.create(_fence_of(request), request.revision, pods)
        refused = [each.conflict for each in verdicts if each.conflict]
        for conflict in refused:
            _PLANS.labels(conflict).inc()
        _COMMITTED.inc(len(verdicts) - len(refused))
        _PODS.inc(len(verdicts) - len(refused))
        return binder_pb2.CommitResponse(verdicts=map(encode_verdict, verdicts), revision=revision)


def _count_committed(plan: Plan) -> None:
    _PODS.inc(len(plan.placements))
    if plan.hold:
        _HOLD_CHANGES.labels("claim" if plan.hold.is_claim else "waiting").inc()
    elif plan.holder:
        _HOLD_CHANGES.labels("ended").inc()


def _fence_of(request: binder_pb2.CommitRequest | binder_pb2.CreateRequest) -> Fence:
    if request.revision < 0:
        raise LaharError(f"the revision of the proposer's view cannot be {request.revision}")
    return Fence(request.epoch, request.lease, request.fencing_token)


def _check_plans(plans: list[Plan]) -> None:
    ids = {plan.id for plan in plans}
    if "" in ids or len(ids) < len(plans):
        raise LaharError("every plan needs an id of its own, by which a repeat is known")
    if not all(eviction.cause for plan in plans for eviction in plan.evictions):
        raise LaharError("every eviction needs a cause")


async def main(host: Host[BinderSettings]) -> None:
    ledger = Ledger(host.store)
    kind = KubernetesIntents if host.kube else Intents
    intents = kind(ledger, host.snapshot, host.cluster())
    binder_pb2_grpc.add_BinderServicer_to_server(Binder(ledger, intents), host.server)
    if not (kube := host.kube):
        await host.serve(intents.run())
        return
    from lahar_binder.bindings import Bindings
    from lahar_binder.volumes import VolumeGate

    async def bind(fence: Fence) -> None:
        volumes = VolumeGate(kube, host.store, host.settings.volume_bind_seconds)
        await Bindings(kube, host.store, fence, host.settings.concurrent_bindings, volumes).run()

    await host.serve(intents.run(), host.lead(bind))


SERVICE = Service(
    BINDER,
    BinderSettings,
    main,
    frozenset({BATCH_SCHEDULER, AGENT_SCHEDULER}),
    ("lahar.v1.Binder",),
)
