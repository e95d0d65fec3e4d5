"""A scheduler's answers to Explain."""

import grpc

from lahar.runtime.guard import RpcError
from lahar.scheduling.waits import Wait
from lahar.v1 import gateway_pb2


def encode_wait(wait: Wait | None) -> gateway_pb2.ExplainResponse:
    if not wait:
        return gateway_pb2.ExplainResponse(message="no pod of it waits for a node")
    return gateway_pb2.ExplainResponse(
        waiting=True,
        reason=wait.reason,
        message=wait.message,
        remedy=wait.remedy,
        rejected_nodes=wait.rejected_nodes,
    )


def not_seen(kind: str, key: str) -> RpcError:
    return RpcError(grpc.StatusCode.NOT_FOUND, f"the scheduler has not seen {kind} {key}")
