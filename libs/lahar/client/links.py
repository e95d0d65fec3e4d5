"""The two ways of reaching a service, behind one asynchronous interface."""

import asyncio
import itertools
import time
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any, Protocol

import grpc

from lahar.client.endpoints import Endpoint
from lahar.client.errors import translate
from lahar.client.exchanges import AsyncioExchange, BlockingExchange, Exchange
from lahar.runtime.channels import CHANNEL_OPTIONS, bearer

StubType = Callable[[Any], object]


class Link(Protocol):
    """Makes single attempts at a service's methods, and raises only LaharErrors.

    Calls take its connections in turn.
    """

    async def call(self, method: str, request: object, timeout: float) -> Any: ...

    def stream(
        self, method: str, request: object, timeout: float | None
    ) -> AsyncGenerator[Any, None]: ...

    def exchange(self, method: str) -> Exchange: ...

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...


class AsyncioLink:
    def __init__(self, endpoint: Endpoint, stub_type: StubType, connections: int) -> None:
        self._address = endpoint.address
        self._credentials = bearer(endpoint.token)
        self._trust = endpoint.trust
        self._stub_type = stub_type
        self._connections = connections
        self._channels: list[grpc.aio.Channel] = []

    async def call(self, method: str, request: object, timeout: float) -> Any:
        try:
            return await self._begin(method, request, timeout)
        except grpc.RpcError as error:
            raise translate(error, self._address) from None

    async def stream(
        self, method: str, request: object, timeout: float | None
    ) -> AsyncGenerator[Any, None]:
        call = self._begin(method, request, timeout)
        try:
            while (response := await call.read()) is not grpc.aio.EOF:
                yield response
        except grpc.RpcError as error:
            raise translate(error, self._address) from None
        finally:
            call.cancel()

    def exchange(self, method: str) -> Exchange:
        return AsyncioExchange(partial(self._begin, method), self._connections, self._address)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        for channel in self._channels:
            await channel.close()

    def _begin(self, method: str, request: object, timeout: float | None = None) -> Any:
        # A channel belongs to the event loop that it is made on, so that waits for the first call.
        if not self._channels:
            self._channels = [
                grpc.aio.secure_channel(self._address, self._trust, CHANNEL_OPTIONS)
                if self._trust
                else grpc.aio.insecure_channel(self._address, CHANNEL_OPTIONS)
                for _ in range(self._connections)
            ]
            self._stubs = itertools.cycle(list(map(self._stub_type, self._channels)))
        stub = next(self._stubs)
        return getattr(stub, method)(request, metadata=self._credentials, timeout=timeout)


class BlockingLink:
    """Its coroutines block and never suspend, so they can be run without an event loop."""

    def __init__(self, endpoint: Endpoint, stub_type: StubType, connections: int) -> None:
        self._address = endpoint.address
        self._credentials = bearer(endpoint.token)
        self._channels = [
            grpc.secure_channel(self._address, endpoint.trust, CHANNEL_OPTIONS)
            if endpoint.trust
            else grpc.insecure_channel(self._address, CHANNEL_OPTIONS)
            for _ in range(connections)
        ]
        self._stubs = itertools.cycle(list(map(stub_type, self._channels)))

    async def call(self, method: str, request: object, timeout: float) -> Any:
        try:
            return self._begin(method, request, timeout)
        except grpc.RpcError as error:
            raise translate(error, self._address) from None

    async def stream(
        self, method: str, request: object, timeout: float | None
    ) -> AsyncGenerator[Any, None]:
        call = self._begin(method, request, timeout)
        try:
            for response in call:
                yield response
        except grpc.RpcError as error:
            raise translate(error, self._address) from None
        finally:
            call.cancel()

    def exchange(self, method: str) -> Exchange:
        return BlockingExchange(partial(self._begin, method), len(self._channels), self._address)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def _begin(self, method: str, request: object, timeout: float | None = None) -> Any:
        stub = next(self._stubs)
        return getattr(stub, method)(request, metadata=self._credentials, timeout=timeout)
