"""Calling the binder."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import grpc

from lahar.api.errors import LaharError
from lahar.api.plans import NewPods, Plan, Verdict
from lahar.runtime.plan_messages import decode_verdict, encode_new_pods, encode_plan
from lahar.store.errors import UnavailableError, until_available
from lahar.store.leases import Fence
from lahar.v1 import binder_pb2, binder_pb2_grpc

T = TypeVar("T")

_DEADLINE = 60.0
_PASSING = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.CANCELLED,
}


class BinderClient:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._stub = binder_pb2_grpc.BinderStub(channel)

    async def commit(
        self, fence: Fence, seen_revision: int, plans: Sequence[Plan]
    ) -> tuple[list[Verdict], int]:
        """As Ledger.commit. Plans are idempotent, so they are sent until they are answered."""
        request = binder_pb2.CommitRequest(**_heading(fence, seen_revision))
        for plan in plans:
            encode_plan(plan, request.plans.add())
        return _verdicts_in(await until_available(lambda: _send(self._stub.Commit, request)))

    async def create(
        self, fence: Fence, seen_revision: int, pods: Sequence[NewPods]
    ) -> tuple[list[Verdict], int]:
        """As Ledger.create. Sent only once, since some pods' time may be up by a second try."""
        request = binder_pb2.CreateRequest(**_heading(fence, seen_revision))
        for like in pods:
            encode_new_pods(like, request.pods.add())
        return _verdicts_in(await _send(self._stub.Create, request))

    async def release(self, pod: str, uid: str) -> None:
        await _send(self._stub.Release, binder_pb2.ReleaseRequest(pod=pod, uid=uid))


def _heading(fence: Fence, revision: int) -> dict[str, Any]:
    return {
        "epoch": fence.epoch,
        "revision": revision,
        "lease": fence.lease,
        "fencing_token": fence.token,
    }


def _verdicts_in(response: binder_pb2.CommitResponse) -> tuple[list[Verdict], int]:
    return [decode_verdict(verdict) for verdict in response.verdicts], response.revision


async def _send(method: Callable[..., Awaitable[T]], request: object) -> T:
    try:
        return await method(request, timeout=_DEADLINE)
    except grpc.aio.AioRpcError as error:
        if error.code() in _PASSING:
            raise UnavailableError(f"the binder cannot commit: {error.details()}") from None
        raise LaharError(f"the binder refused this scheduler: {error.details()}") from None
