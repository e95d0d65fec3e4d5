"""Calling the agent scheduler with as little of the two cores as a caller can take."""

import asyncio
import random
import uuid
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager

import grpc

from lahar.runtime.channels import CHANNEL_OPTIONS, bearer
from lahar.v1 import agent_pb2 as pb
from lahar.v1.agent_pb2_grpc import AgentSchedulerStub

PER_MESSAGE = 100
PODS = [
    pb.AgentPod(image="sandbox", command=["serve"], resources={"cpu": cpu, "memory": memory})
    for cpu, memory in (("250m", "512Mi"), ("500m", "1Gi"), ("1", "2Gi"), ("2", "4Gi"))
]


class Caller:
    """Every request has an idempotency key, and one of four shapes at random."""

    def __init__(self, stubs, token):
        self._stubs = stubs
        self._metadata = bearer(token)
        self._prefix = uuid.uuid4().hex
        self._random = random.Random(0)
        self._sent = 0

    async def place(self, number=0):
        stub = self._stubs[number % len(self._stubs)]
        return await stub.Place(pb.PlaceRequest(**self._fields()), metadata=self._metadata)

    async def stream(self, count, window, **fields):
        """Over all connections, with at most `window` unanswered. Returns the codes, counted."""
        codes, share = Counter(), len(self._stubs)

        async def over(stub):
            call, unsent, unanswered = stub.PlaceStream(metadata=self._metadata), count // share, 0
            while unsent or unanswered:
                while unsent and unanswered < window // share:
                    message, size = pb.PlaceStreamRequest(), min(unsent, PER_MESSAGE)
                    for _ in range(size):
                        message.requests.add(**self._fields(), **fields)
                    await call.write(message)
                    unsent, unanswered = unsent - size, unanswered + size
                results = (await call.read()).results
                unanswered -= len(results)
                codes.update(each.failure.code for each in results)
            await call.done_writing()

        await asyncio.gather(*map(over, self._stubs))
        return Counter({code: codes[code.value[0]] for code in grpc.StatusCode}) + Counter()

    def _fields(self):
        self._sent += 1
        return {"request_id": f"{self._prefix}-{self._sent}", "pod": self._random.choice(PODS)}


@asynccontextmanager
async def caller(address, token, connections=1):
    async with AsyncExitStack() as cleanup:
        channels = [grpc.aio.insecure_channel(address, CHANNEL_OPTIONS) for _ in range(connections)]
        for channel in channels:
            await (await cleanup.enter_async_context(channel)).channel_ready()
        yield Caller([AgentSchedulerStub(channel) for channel in channels], token)
