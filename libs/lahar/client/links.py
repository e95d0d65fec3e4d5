"""The two ways of reaching the gateway, behind one asynchronous interface."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import grpc

from lahar.api.addresses import host_in, is_loopback
from lahar.api.errors import LaharError, shorten
from lahar.client.errors import AccessDeniedError, UnavailableError, translate
from lahar.runtime.channels import CHANNEL_OPTIONS, bearer, is_token, quiet_grpc
from lahar.runtime.home import Home, default_home
from lahar.runtime.tls import trust_in
from lahar.v1.gateway_pb2_grpc import GatewayStub

# What the services take for true.
_YES = ("1", "on", "t", "true", "y", "yes")


@dataclass(frozen=True, slots=True)
class Endpoint:
    address: str
    token: str = field(repr=False)
    trust: grpc.ChannelCredentials | None  # None for no TLS.


def find_endpoint(address: str | None, token: str | None, ca_file: Path | str | None) -> Endpoint:
    home = Home(default_home())
    address = address or os.environ.get("LAHAR_ADDRESS") or _read(home.address_file)
    if not address:
        raise UnavailableError(f"no stack is running in {home.path}; start one with `lahar up`")
    trust = _trust_for(address, ca_file or os.environ.get("LAHAR_CA_FILE"))
    token = (token or os.environ.get("LAHAR_TOKEN") or _read(home.token_file())).strip()
    if not token:
        raise AccessDeniedError(f"there is no token in {home.token_file()}; set LAHAR_TOKEN")
    if not is_token(token):
        raise AccessDeniedError("the token has characters that no token of Lahar's has")
    return Endpoint(address, token, trust)


def _trust_for(address: str, ca_file: Path | str | None) -> grpc.ChannelCredentials | None:
    host = host_in(address)
    if ca_file or os.environ.get("LAHAR_INSECURE_PLAINTEXT", "").lower() in _YES:
        if not host:
            raise LaharError(f"{shorten(address)!r} is not a host:port, such as 127.0.0.1:7410")
    elif not (host and is_loopback(host)):
        raise LaharError(
            f"{shorten(address)!r} is not a loopback host:port, such as 127.0.0.1:7410; "
            "any other needs TLS, with LAHAR_CA_FILE, or else LAHAR_INSECURE_PLAINTEXT=true"
        )
    if not ca_file:
        return None
    quiet_grpc()
    return trust_in(Path(ca_file)).current()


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
        self._trust = endpoint.trust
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
            self._channel = (
                grpc.aio.secure_channel(self._address, self._trust, CHANNEL_OPTIONS)
                if self._trust
                else grpc.aio.insecure_channel(self._address, CHANNEL_OPTIONS)
            )
            self._stub = GatewayStub(self._channel)
        return getattr(self._stub, method)(request, metadata=self._credentials, timeout=timeout)


class BlockingLink:
    """Its coroutines block and never suspend, so they can be run without an event loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._address = endpoint.address
        self._credentials = bearer(endpoint.token)
        self._channel = (
            grpc.secure_channel(self._address, endpoint.trust, CHANNEL_OPTIONS)
            if endpoint.trust
            else grpc.insecure_channel(self._address, CHANNEL_OPTIONS)
        )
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
