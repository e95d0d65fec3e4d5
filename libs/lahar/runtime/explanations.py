"""A scheduler's answers to Explain."""

from dataclasses import asdict

import grpc

from lahar.api.explanations import Explanation
from lahar.runtime.guard import RpcError
from lahar.scheduling.explaining.reason import in_brief
from lahar.scheduling.waits import Wait
from lahar.v1 import gateway_pb2


def encode(explanation: Explanation) -> gateway_pb2.ExplainResponse:
    return gateway_pb2.ExplainResponse(**asdict(explanation))


def encode_wait(wait: Wait | None) -> gateway_pb2.ExplainResponse:
    return encode(in_brief(wait))


def not_seen(kind: str, key: str) -> RpcError:
    return RpcError(grpc.StatusCode.NOT_FOUND, f"the scheduler has not seen {kind} {key}")
