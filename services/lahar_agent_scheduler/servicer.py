"""The RPCs of lahar.v1.AgentScheduler."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from typing import Any

from prometheus_client import Counter

from lahar.api.errors import LaharError
from lahar.runtime.callers import KUBE_USER
from lahar.runtime.guard import Context, code_of
from lahar.v1 import agent_pb2 as pb
from lahar.v1.agent_pb2_grpc import AgentSchedulerServicer
from lahar_agent_scheduler.calls import Call, Placed
from lahar_agent_scheduler.desk import DEFAULT_TIMEOUT, Desk, seconds_for

# Of a call's time, this much is left for its answer to arrive in.
_TIME_TO_ANSWER, _SHARE_TO_ANSWER = 0.05, 0.1
_REQUESTS_PER_STEP = 128
_RESULTS_PER_MESSAGE = 512
# A stream is not read while its caller leaves this many results unread.
_MOST_UNSENT = 4096

_RESULTS = Counter("lahar_agent_streamed", "Requests on streams, by how they ended", ["code"])
_PLACED = _RESULTS.labels("OK")


class Servicer(AgentSchedulerServicer):
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def Place(self, request: pb.PlaceRequest, context: Context) -> pb.PlaceResponse:
        left = _time_left(context)
        seconds = seconds_for(request, left if left < math.inf else DEFAULT_TIMEOUT, left)
        answer: asyncio.Future[Placed | LaharError] = asyncio.get_running_loop().create_future()

        def reply(_: Call, outcome: Placed | LaharError) -> None:
            if not answer.done():
                answer.set_result(outcome)

        call = self._desk.take(request, 0, reply, KUBE_USER.get(), seconds)
        try:
            outcome = await answer
        finally:
            self._desk.drop(call)
        if isinstance(outcome, LaharError):
            raise outcome
        return pb.PlaceResponse(**_fields_of(call, outcome))

    async def PlaceStream(
        self, messages: AsyncIterator[pb.PlaceStreamRequest], context: Context
    ) -> AsyncIterator[pb.PlaceStreamResponse]:
        stream = _Stream(self._desk, time.time() + _time_left(context))
        reader = asyncio.create_task(stream.read(messages))
        try:
            while response := await stream.next_response():
                yield response
            await reader
        finally:
            reader.cancel()
            stream.close()


class _Stream:
    def __init__(self, desk: Desk, deadline: float) -> None:
        self._desk = desk
        self._deadline = deadline
        self._user = KUBE_USER.get()
        self._open: dict[int, Call | None] = {}
        self._unsent: list[tuple[int, Call | None, Placed | LaharError]] = []
        self._is_read = False
        self._stirred = asyncio.Event()
        self._drained = asyncio.Event()

    async def read(self, messages: AsyncIterator[pb.PlaceStreamRequest]) -> None:
        index = 0
        try:
            async for message in messages:
                for count, request in enumerate(message.requests, start=1):
                    self._take(request, index)
                    index += 1
                    if not count % _REQUESTS_PER_STEP:
                        await asyncio.sleep(0)
                    while len(self._unsent) >= _MOST_UNSENT:
                        self._drained.clear()
                        await self._drained.wait()
        finally:
            self._is_read = True
            self._stirred.set()

    async def next_response(self) -> pb.PlaceStreamResponse | None:
        while not self._unsent:
            if self._is_read and not self._open:
                return None
            self._stirred.clear()
            await self._stirred.wait()
        due, self._unsent = self._unsent[:_RESULTS_PER_MESSAGE], self._unsent[_RESULTS_PER_MESSAGE:]
        self._drained.set()
        response, placed = pb.PlaceStreamResponse(), 0
        for index, call, outcome in due:
            if isinstance(outcome, LaharError):
                code = code_of(outcome)
                _RESULTS.labels(code.name).inc()
                response.results.add(
                    index=index, failure={"code": code.value[0], "message": str(outcome)}
                )
            else:
                assert call
                placed += 1
                response.results.add(index=index, placed=_fields_of(call, outcome))
        _PLACED.inc(placed)
        return response

    def close(self) -> None:
        for call in filter(None, self._open.values()):
            self._desk.drop(call)

    def _take(self, request: pb.PlaceRequest, index: int) -> None:
        try:
            seconds = seconds_for(request, DEFAULT_TIMEOUT, self._deadline - time.time())
        except LaharError as error:
            self._unsent.append((index, None, error))
            self._stirred.set()
            return
        self._open[index] = None
        call = self._desk.take(request, index, self._reply, self._user, seconds)
        if index in self._open:
            self._open[index] = call

    def _reply(self, call: Call, outcome: Placed | LaharError) -> None:
        del self._open[call.index]
        self._unsent.append((call.index, call, outcome))
        self._stirred.set()


def _time_left(context: Context) -> float:
    left = context.time_remaining()
    return math.inf if left is None else left - min(_TIME_TO_ANSWER, _SHARE_TO_ANSWER * left)


def _fields_of(call: Call, placed: Placed) -> dict[str, Any]:
    assert call.form
    return {
        "namespace": call.namespace,
        "name": call.name,
        "uid": placed.uid,
        "node": placed.node,
        "created": placed.is_created,
        "warnings": call.form.warnings,
    }
