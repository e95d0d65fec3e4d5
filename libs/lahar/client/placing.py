"""Placing pods, one or many, through outages. A request is sent again with the time it has left."""

import math
import time
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Any

import grpc

from lahar.api.errors import LaharError
from lahar.client.errors import (
    InvalidRequestError,
    NotSentError,
    UnavailableError,
    error_for,
    no_answer,
)
from lahar.client.exchanges import Stream
from lahar.client.requests import place_message
from lahar.client.session import Session
from lahar.client.values import AgentPod, Placed, PlaceRequest
from lahar.v1 import agent_pb2 as pb

Result = tuple[int, Placed | LaharError]

_LONGEST_TIMEOUT = 3600.0
# The server says by the deadline why a pod got no node. That answer is waited for this much longer.
_GRACE = 1.0
_SHORTEST_WAIT = 0.01
_REQUESTS_PER_MESSAGE, _BYTES_PER_MESSAGE = 128, 2**19
_CODES = {code.value[0]: code for code in grpc.StatusCode}


async def place(session: Session, request: PlaceRequest, namespace: str, timeout: float) -> Placed:
    _check_timeout(timeout)
    message, started, attempts = place_message(request, namespace), time.monotonic(), 0
    while True:
        left = message.timeout_seconds = _time_until(started + timeout)
        try:
            response = await session.link.call("Place", message, left + _GRACE)
        except UnavailableError as error:
            attempts += 1
            await session.link.sleep(_pause(session, error, started, attempts, timeout))
        else:
            session.has_connected = True
            return _placed(response)


@dataclass(slots=True, eq=False)
class _Pending:
    index: int
    message: pb.PlaceRequest
    deadline: float


@dataclass(slots=True)
class _Sent:
    """What went out on one stream."""

    count: int = 0
    unanswered: dict[int, _Pending] = field(default_factory=dict)  # By the stream's own numbers.


class Batch:
    """Every pod gets exactly one result, unless the service cannot be used at all."""

    def __init__(
        self,
        session: Session,
        pods: Iterable[AgentPod | Mapping[str, Any] | PlaceRequest],
        namespace: str,
        timeout: float,
        window: int,
    ) -> None:
        _check_timeout(timeout)
        if not isinstance(window, int) or window < 1:
            raise InvalidRequestError("window must be a whole number, at least 1")
        if isinstance(pods, Mapping | str) or not isinstance(pods, Iterable):
            raise InvalidRequestError(f"pods must be several pods, not one {type(pods).__name__}")
        self._session = session
        self._exchange = session.link.exchange("PlaceStream")
        self._pods = enumerate(pods)
        self._namespace = namespace
        self._timeout = timeout
        self._window = window
        self._streams: dict[Stream, _Sent] = {}
        self._open: dict[int, _Pending] = {}  # In the order of their deadlines.
        self._unsent: list[tuple[_Pending, UnavailableError]] = []  # To be sent again.
        self._results: list[Result] = []
        # These two are acted on only once the results that came with them have been given.
        self._outage: UnavailableError | None = None
        self._refusal: LaharError | None = None
        self._down_since, self._attempts, self._retry_at = 0.0, 0, 0.0

    async def results(self) -> AsyncGenerator[Result, None]:
        try:
            while True:
                if self._refusal:
                    raise self._refusal
                self._send_again()
                self._take_more()
                if not self._results:
                    if not self._open:
                        break
                    await self._receive()
                results, self._results = self._results, []
                for result in results:
                    yield result
            await self._end_streams()
        finally:
            await self._exchange.close()

    def _take_more(self) -> None:
        room = 0 if self._unsent else self._window - len(self._open)
        share = min(math.ceil(self._window / self._exchange.connections), _REQUESTS_PER_MESSAGE)
        while taken := list(islice(self._pods, min(room, share))):
            room -= len(taken)
            deadline, fresh = time.monotonic() + self._timeout, []
            for index, pod in taken:
                request = pod if isinstance(pod, PlaceRequest) else PlaceRequest(pod)
                try:
                    fresh.append(_Pending(index, place_message(request, self._namespace), deadline))
                except InvalidRequestError as error:
                    self._results.append((index, error))
            self._open |= {each.index: each for each in fresh}
            self._send(fresh)

    def _send_again(self) -> None:
        now = time.monotonic()
        if outage := self._outage:
            self._outage, self._down_since = None, self._down_since if self._attempts else now
            self._attempts += 1
            pause = _pause(self._session, outage, self._down_since, self._attempts, self._timeout)
            self._retry_at = now + pause
        if self._unsent and now >= self._retry_at:
            due, self._unsent = self._unsent, []
            for pending, error in due:
                if pending.deadline <= now:
                    self._answer(pending, error)
            self._send([pending for pending, _ in due if pending.index in self._open])

    def _send(self, requests: list[_Pending]) -> None:
        for group in _in_messages(requests):
            stream = self._least_busy()
            sent = self._streams[stream]
            for pending in group:
                pending.message.timeout_seconds = _time_until(pending.deadline)
                sent.unanswered[sent.count] = pending
                sent.count += 1
            stream.send(pb.PlaceStreamRequest(requests=[each.message for each in group]))

    def _least_busy(self) -> Stream:
        streams = self._streams
        if len(streams) < self._exchange.connections:
            streams[self._exchange.open()] = _Sent()
        return min(streams, key=lambda stream: len(streams[stream].unanswered))

    async def _receive(self) -> None:
        until = next(iter(self._open.values())).deadline + _GRACE
        if self._unsent:
            until = min(until, self._retry_at)
        for stream, arrival in await self._exchange.receive(_time_until(until)):
            if isinstance(arrival, pb.PlaceStreamResponse):
                self._session.has_connected = True
                for result in arrival.results:
                    self._on_result(self._streams[stream].unanswered.pop(result.index), result)
            else:
                self._on_end(stream, arrival)
        long_ago = time.monotonic() - _GRACE
        for pending in list(takewhile(lambda each: each.deadline <= long_ago, self._open.values())):
            self._answer(pending, no_answer(self._exchange.address))

    def _on_result(self, pending: _Pending, result: pb.PlaceResult) -> None:
        outcome: Placed | LaharError
        if result.HasField("placed"):
            outcome = _placed(result.placed)
        else:
            code = _CODES.get(result.failure.code, grpc.StatusCode.UNKNOWN)
            outcome = error_for(code, result.failure.message)
        if isinstance(outcome, UnavailableError):
            self._outage = outcome
            self._unsent.append((pending, outcome))
        else:
            self._attempts = 0
            self._answer(pending, outcome)

    def _on_end(self, stream: Stream, error: LaharError | None) -> None:
        error = error or UnavailableError(f"Lahar at {self._exchange.address} ended the call")
        unanswered = self._streams.pop(stream).unanswered.values()
        if isinstance(error, UnavailableError):
            self._outage = error
            self._unsent += ((pending, error) for pending in unanswered)
        else:
            self._refusal = error

    def _answer(self, pending: _Pending, outcome: Placed | LaharError) -> None:
        if self._open.pop(pending.index, None):
            self._results.append((pending.index, outcome))

    async def _end_streams(self) -> None:
        """So that the server does not count them as cancelled."""
        ending = {stream for stream, sent in self._streams.items() if not sent.unanswered}
        for stream in ending:
            stream.send(None)
        while ending and (arrivals := await self._exchange.receive(_GRACE)):
            ending -= {stream for stream, _ in arrivals}


def _in_messages(requests: list[_Pending]) -> Iterator[list[_Pending]]:
    group: list[_Pending] = []
    size = 0
    for pending in requests:
        group.append(pending)
        size += pending.message.ByteSize()
        if len(group) == _REQUESTS_PER_MESSAGE or size >= _BYTES_PER_MESSAGE:
            yield group
            group, size = [], 0
    if group:
        yield group


def _pause(
    session: Session, error: UnavailableError, down_since: float, attempts: int, timeout: float
) -> float:
    # A request may have waited long for room, with no answer yet to show that a service is there.
    session.has_connected |= not isinstance(error, NotSentError)
    return session.pause_after(error, down_since, attempts, timeout)


def _check_timeout(timeout: float) -> None:
    if not isinstance(timeout, int | float) or not 0 < timeout <= _LONGEST_TIMEOUT:
        raise InvalidRequestError(f"timeout must be above 0 and at most {_LONGEST_TIMEOUT:g} s")


def _time_until(deadline: float) -> float:
    return max(deadline - time.monotonic(), _SHORTEST_WAIT)


def _placed(pod: pb.PlaceResponse) -> Placed:
    return Placed(pod.namespace, pod.name, pod.uid, pod.node, pod.created, tuple(pod.warnings))
