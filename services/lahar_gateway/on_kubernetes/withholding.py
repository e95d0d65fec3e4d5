"""Taking out of an explanation the names that the caller could not find with kubectl."""

import asyncio

import grpc

from lahar.api.kinds import NODE
from lahar.runtime.guard import RpcError
from lahar.v1 import gateway_pb2 as pb
from lahar_gateway.on_kubernetes.access import Access, Read


async def withhold_names(answer: pb.ExplainResponse, access: Access) -> None:
    models = [nodes for suggestion in answer.suggestions for nodes in suggestion.more_nodes]
    of_nodes = Read("list", NODE, "")
    reads = list({*map(_read_of, answer.in_the_way), *([of_nodes] if models else [])})
    verdicts = await asyncio.gather(*(_is_allowed(read, access) for read in reads))
    allowed = {read for read, is_allowed in zip(reads, verdicts, strict=True) if is_allowed}

    shown = [each for each in answer.in_the_way if _read_of(each) in allowed]
    answer.hidden_in_the_way = len(answer.in_the_way) - len(shown)
    del answer.in_the_way[:]
    answer.in_the_way.extend(shown)
    for nodes in () if of_nodes in allowed else models:
        nodes.like = ""


def _read_of(obstacle: pb.Obstacle) -> Read:
    return Read("list", obstacle.kind, obstacle.namespace)


async def _is_allowed(read: Read, access: Access) -> bool:
    try:
        await access.require(read)
    except RpcError as error:
        if error.code is not grpc.StatusCode.PERMISSION_DENIED:
            raise
        return False
    return True
