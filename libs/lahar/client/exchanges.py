"""A two-way stream on each of a link's connections, with all that comes back read in one place."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, Protocol

import grpc

from lahar.client.errors import translate

Begin = Callable[[object], Any]  # Given the requests, it starts a call on the next connection.
# A stream and its response; or, as its last, the LaharError that broke it or None.
Arrival = tuple["Stream", Any]


class Stream(Protocol):
    def send(self, message: object) -> None:
        """It never waits, so the caller bounds what is unanswered. None says that this was all."""


class Exchange(Protocol):
    address: str
    connections: int

    def open(self) -> Stream: ...

    async def receive(self, timeout: float) -> list[Arrival]:
        """All that has arrived, which is nothing only after `timeout`."""

    async def close(self) -> None:
        """Cancel the streams that have not ended."""


class _AsyncioStream:
    def __init__(self) -> None:
        self._outbox: asyncio.Queue[object] = asyncio.Queue()

    def send(self, message: object) -> None:
        self._outbox.put_nowait(message)

    async def messages(self) -> AsyncIterator[object]:
        while (message := await self._outbox.get()) is not None:
            yield message


class AsyncioExchange:
    def __init__(self, begin: Begin, connections: int, address: str) -> None:
        self.address = address
        self.connections = connections
        self._begin = begin
        self._inbox: asyncio.Queue[Arrival] = asyncio.Queue()
        self._readers: set[asyncio.Task[None]] = set()

    def open(self) -> Stream:
        stream = _AsyncioStream()
        reader = asyncio.create_task(self._read(stream, self._begin(stream.messages())))
        self._readers.add(reader)
        reader.add_done_callback(self._readers.discard)
        return stream

    async def receive(self, timeout: float) -> list[Arrival]:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                first = await self._inbox.get()
            return [first, *(self._inbox.get_nowait() for _ in range(self._inbox.qsize()))]
        return []

    async def close(self) -> None:
        for reader in self._readers:
            reader.cancel()
        await asyncio.gather(*self._readers, return_exceptions=True)

    async def _read(self, stream: Stream, call: Any) -> None:
        ending = None
        try:
            while (response := await call.read()) is not grpc.aio.EOF:
                self._inbox.put_nowait((stream, response))
        except grpc.RpcError as error:
            ending = translate(error, self.address)
        finally:
            call.cancel()
            stream.send(None)
            self._inbox.put_nowait((stream, ending))


class _BlockingStream:
    def __init__(self) -> None:
        self.outbox: queue.SimpleQueue[object] = queue.SimpleQueue()

    def send(self, message: object) -> None:
        self.outbox.put(message)


class BlockingExchange:
    """A thread reads each stream."""

    def __init__(self, begin: Begin, connections: int, address: str) -> None:
        self.address = address
        self.connections = connections
        self._begin = begin
        self._inbox: queue.SimpleQueue[Arrival] = queue.SimpleQueue()
        self._calls: set[Any] = set()

    def open(self) -> Stream:
        stream = _BlockingStream()
        self._calls.add(call := self._begin(iter(stream.outbox.get, None)))
        threading.Thread(target=self._read, args=(stream, call), daemon=True).start()
        return stream

    async def receive(self, timeout: float) -> list[Arrival]:
        with suppress(queue.Empty):
            first = self._inbox.get(timeout=timeout)
            return [first, *(self._inbox.get() for _ in range(self._inbox.qsize()))]
        return []

    async def close(self) -> None:
        for call in self._calls.copy():
            call.cancel()

    def _read(self, stream: Stream, call: Any) -> None:
        ending = None
        try:
            for response in call:
                self._inbox.put((stream, response))
        except grpc.RpcError as error:
            ending = translate(error, self.address)
        finally:
            self._calls.discard(call)
            stream.send(None)  # Or gRPC's thread would wait for the next request for ever.
            self._inbox.put((stream, ending))
