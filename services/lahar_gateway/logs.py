"""Logs, relayed from the node runner."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import grpc

from lahar.api.errors import LaharError
from lahar.api.kinds import KINDS, POD
from lahar.api.objects import split_key
from lahar.runtime.guard import RpcError
from lahar.store.errors import UnavailableError
from lahar.v1 import gateway_pb2 as pb
from lahar_gateway.scope import key_in

if TYPE_CHECKING:
    from lahar.v1.runner_pb2_grpc import RunnerAsyncStub

_AWAY = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_REFUSED = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


def pod_key_in(request: pb.LogsRequest) -> str:
    key = key_in(KINDS[POD], request.namespace, request.pod)
    if request.tail_lines < 0:
        raise LaharError("tail_lines must not be negative")
    return key


class LogRelay:
    def __init__(self, runner: "RunnerAsyncStub") -> None:
        self._runner = runner

    async def stream(self, request: pb.LogsRequest) -> AsyncIterator[pb.LogsResponse]:
        request.namespace, _ = split_key(pod_key_in(request))
        call = self._runner.Logs(request)
        try:
            async for response in call:
                yield response
        except grpc.aio.AioRpcError as error:
            if error.code() in _AWAY:
                raise UnavailableError("the node runner, which has the logs, is away") from None
            if error.code() in _REFUSED:
                # Passing the code on would blame the user's own token.
                raise UnavailableError("the node runner refuses the gateway's token") from None
            raise RpcError(error.code(), error.details() or "") from None
        finally:
            call.cancel()
