"""Calling the binder."""

from collections.abc import Sequence

import grpc

from lahar.api.errors import LaharError
from lahar.api.plans import Plan, Verdict
from lahar.runtime.plan_messages import decode_verdict, encode_plan
from lahar.store.errors import UnavailableError, until_available
from lahar.store.leases import Fence
from lahar.v1 import binder_pb2, binder_pb2_grpc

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
        request = binder_pb2.CommitRequest(
            epoch=fence.epoch, revision=seen_revision, lease=fence.lease, fencing_token=fence.token
        )
        for plan in plans:
            encode_plan(plan, request.plans.add())
        response = await until_available(lambda: self._send(request))
        return [decode_verdict(verdict) for verdict in response.verdicts], response.revision

    async def _send(self, request: binder_pb2.CommitRequest) -> binder_pb2.CommitResponse:
        try:
            return await self._stub.Commit(request, timeout=_DEADLINE)
        except grpc.aio.AioRpcError as error:
            if error.code() in _PASSING:
                raise UnavailableError(f"the binder cannot commit: {error.details()}") from None
            raise LaharError(f"the binder refused this scheduler: {error.details()}") from None
