"""The two ways of reaching the gateway, behind one asynchronous interface."""

import asyncio
import os
import re
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import grpc

from lahar.api.errors import LaharError, shorten
from lahar.client.errors import AccessDeniedError, UnavailableError, translate
from lahar.runtime.channels import CHANNEL_OPTIONS, bearer
from lahar.runtime.home import Home, default_home
from lahar.v1.gateway_pb2_grpc import GatewayStub

# The token travels unencrypted, so it must not leave this machine.
_LOOPBACK_ADDRESS = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\]):[0-9]{1,5}")


@dataclass(frozen=True, slots=True)
class Endpoint:
    address: str
    token: str = field(repr=False)


def find_endpoint(address: str | None, token: str | None) -> Endpoint:
    home = Home(default_home())
    address = address or os.environ.get("LAHAR_ADDRESS") or _read(home.address_file)
    if not address:
        raise UnavailableError(f"no stack is running in {home.path}; start one with `lahar up`")
    if not _LOOPBACK_ADDRESS.fullmatch(address):
        raise LaharError(
            f"{shorten(address)!r} is not a loopback host:port, such as 127.0.0.1:7410; "
            "reach another machine's Lahar through an SSH tunnel"
        )
    token = (token or os.environ.get("LAHAR_TOKEN") or _read(home.token_file())).strip()
    if not token:
        raise AccessDeniedError(f"there is no token in {home.token_file()}; set LAHAR_TOKEN")
    if not (token.isascii() and token.isprintable()):
        raise AccessDeniedError("the token has characters that no token of Lahar's has")
    return Endpoint(address, token)


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise LaharError(f"cannot read {file}: {error.strerror}") from None


class Link(Protocol):
    """Makes single attempts at the gateway's methods, and raises only LaharErrors."""

    async def call(self, method: str, request: object, timeout: float) -> Any: ...

    def stream(
        self, method: str, request: object, timeout: float | None
    ) -> AsyncGenerator[Any, None]: ...

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...


class AsyncioLink:
    def __init__(self, endpoint: Endpoint) -> None:
        self._address = endpoint.address
        self._credentials = bearer(endpoint.token)
        self._channel: grpc.aio.Channel | None = None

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

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()

    def _begin(self, method: str, request: object, timeout: float | None) -> Any:
        # A channel belongs to the event loop that it is made on, so that waits for the first call.
        if not self._channel:
            self._channel = grpc.aio.insecure_channel(self._address, CHANNEL_OPTIONS)
            self._stub = GatewayStub(self._channel)
        return getattr(self._stub, method)(request, metadata=self._credentials, timeout=timeout)


class BlockingLink:
    """Its coroutines block and never suspend, so they can be run without an event loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._address = endpoint.address
        self._credentials = bearer(endpoint.token)
        self._channel = grpc.insecure_channel(self._address, CHANNEL_OPTIONS)
        self._stub = GatewayStub(self._channel)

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

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def close(self) -> None:
        self._channel.close()

    def _begin(self, method: str, request: object, timeout: float | None) -> Any:
        return getattr(self._stub, method)(request, metadata=self._credentials, timeout=timeout)
