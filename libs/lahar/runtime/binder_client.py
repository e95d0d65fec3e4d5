"""Calling the binder."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import grpc

from lahar.api.errors import LaharError
from lahar.api.plans import NewPods, Plan, Verdict
from lahar.runtime.plan_messages import decode_verdict, encode_new_pods, encode_plan
from lahar.store.errors import UnavailableError, until_available
from lahar.store.leases import Fence
from lahar.v1 import binder_pb2 as pb
from lahar.v1.binder_pb2_grpc import BinderStub

_DEADLINE = 60.0
_STREAM_SECONDS = 300.0  # Well before the binder would end it.
_PASSING = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.CANCELLED,
}


class BinderClient:
    """It takes one proposal at a time, and sends them all on one stream."""

    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._stub = BinderStub(channel)
        self._stream: grpc.aio.StreamStreamCall[pb.Proposal, pb.CommitResponse] | None = None
        self._opened_at = 0.0

    async def commit(
        self, fence: Fence, seen_revision: int, plans: Sequence[Plan]
    ) -> tuple[list[Verdict], int]:
        """As Ledger.commit. Plans are idempotent, so they are sent until they are answered."""
        proposal = pb.Proposal()
        _head(proposal.commit, fence, seen_revision)
        for plan in plans:
            encode_plan(plan, proposal.commit.plans.add())
        return await until_available(lambda: self._propose(proposal))

    async def create(
        self, fence: Fence, seen_revision: int, pods: Sequence[NewPods]
    ) -> tuple[list[Verdict], int]:
        """As Ledger.create. It too is sent until it is answered."""
        proposal = pb.Proposal()
        _head(proposal.create, fence, seen_revision)
        for like in pods:
            encode_new_pods(like, proposal.create.pods.add())
        return await until_available(lambda: self._propose(proposal))

    async def release(self, pod: str, uid: str) -> None:
        with _translated_errors():
            await self._stub.Release(pb.ReleaseRequest(pod=pod, uid=uid), timeout=_DEADLINE)

    async def _propose(self, proposal: pb.Proposal) -> tuple[list[Verdict], int]:
        # Invariant: a stream is kept only once it has answered, so no answer is ever another's.
        stream, self._stream = self._stream, None
        if stream and not stream.done() and time.monotonic() > self._opened_at + _STREAM_SECONDS:
            stream.cancel()
        if not stream or stream.done():
            stream, self._opened_at = self._stub.Propose(), time.monotonic()
        try:
            with _translated_errors():
                async with asyncio.timeout(_DEADLINE):
                    response = await _exchange(stream, proposal)
        except BaseException:
            stream.cancel()
            raise
        self._stream = stream
        return [decode_verdict(verdict) for verdict in response.verdicts], response.revision


async def _exchange(
    stream: "grpc.aio.StreamStreamCall[pb.Proposal, pb.CommitResponse]", proposal: pb.Proposal
) -> pb.CommitResponse:
    try:
        with suppress(asyncio.InvalidStateError):  # It has ended, and the read says why.
            await stream.write(proposal)
    except grpc.aio.AioRpcError as error:
        # This is all that gRPC says of a stream that ends during the write.
        if error.code() is grpc.StatusCode.INTERNAL:
            raise UnavailableError("the binder has ended the stream") from None
        raise
    response = await stream.read()
    if not isinstance(response, pb.CommitResponse):
        raise UnavailableError("the binder has ended the stream")
    return response


def _head(request: pb.CommitRequest | pb.CreateRequest, fence: Fence, revision: int) -> None:
    request.epoch, request.revision = fence.epoch, revision
    request.lease, request.fencing_token = fence.lease, fence.token


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise UnavailableError(f"the binder has not answered in {_DEADLINE:g} s") from None
    except grpc.aio.AioRpcError as error:
        if error.code() in _PASSING:
            raise UnavailableError(f"the binder cannot commit: {error.details()}") from None
        raise LaharError(f"the binder refused this scheduler: {error.details()}") from None
