"""Waiting for the parts of a stack to be of use."""

import asyncio

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from lahar.api.kinds import NODE, QUEUE
from lahar.api.names import DEFAULT_QUEUE
from lahar.runtime.channels import CHANNEL_OPTIONS, bearer
from lahar.store.connection import Store
from lahar.store.errors import UnavailableError
from lahar.store.snapshot import Snapshot

_PAUSE = 0.05


async def open_when_loaded(url: str, prefix: str) -> Store:
    while True:
        try:
            return await Store.open(url, prefix)
        except UnavailableError:
            await asyncio.sleep(_PAUSE)


async def until_serving(address: str, token: str) -> None:
    async with grpc.aio.insecure_channel(address, CHANNEL_OPTIONS) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check  # type: ignore[attr-defined]
        while True:
            try:
                answer = await check(health_pb2.HealthCheckRequest(), metadata=bearer(token))
                if answer.status == health_pb2.HealthCheckResponse.SERVING:
                    return
            except grpc.RpcError:
                pass
            await asyncio.sleep(_PAUSE)


async def until_populated(snapshot: Snapshot, nodes: int) -> None:
    """Wait for the default queue and for that many nodes."""
    while not await snapshot.get(QUEUE, DEFAULT_QUEUE):  # noqa: ASYNC110
        await asyncio.sleep(_PAUSE)
    while len((await snapshot.page(NODE, size=nodes)).records) < nodes:  # noqa: ASYNC110
        await asyncio.sleep(_PAUSE)
