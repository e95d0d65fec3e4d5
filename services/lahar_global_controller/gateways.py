"""A connection to a member's gateway, and the surveys of its room."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

import grpc

from lahar.api.addresses import host_in, is_loopback
from lahar.api.errors import LaharError, shorten
from lahar.api.hyperjobs import Wait
from lahar.api.objects import Json
from lahar.api.room import Answer, Summary
from lahar.catalogues import Credentials
from lahar.client.errors import translate
from lahar.federation.direct.member import UNREACHABLE
from lahar.federation.stock import Stock
from lahar.runtime.channels import is_token
from lahar.runtime.peers import PeerChannel
from lahar.runtime.room_messages import decode_reply, encode_questions
from lahar.runtime.tls import CA_FILE
from lahar.v1.gateway_pb2_grpc import GatewayStub

if TYPE_CHECKING:
    from lahar.v1.gateway_pb2_grpc import GatewayAsyncStub

# Longer than the gateway waits for its scheduler.
PATIENCE = 15.0
_HEARTBEAT, _BETWEEN_SURVEYS = 2.0, 0.02
_TOKEN_LIFE = 30.0
_AWAY = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)


class _Trust(NamedTuple):
    credentials: grpc.ChannelCredentials

    def current(self) -> grpc.ChannelCredentials:
        return self.credentials


class Gateway:
    """`spec` is a Cluster's."""

    stub: "GatewayAsyncStub"

    def __init__(self, spec: Json, credentials: Credentials) -> None:
        self.spec = spec
        self.has_questions = asyncio.Event()
        self._credentials = credentials
        self._token, self._read_at = "", 0.0

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Raises LaharError if the spec or the credentials are of no use."""
        address, bundle = self.spec["address"], await self._read_credentials()
        if not (host := host_in(address)):
            raise LaharError(f"{shorten(address)!r} is not a host:port")
        if not (bundle or self.spec.get("insecurePlaintext") or is_loopback(host)):
            raise LaharError(
                f"{address} is not on loopback, and there is no {CA_FILE} to check it by"
            )
        async with PeerChannel(address, lambda: self._token, _trust_in(bundle)) as channel:
            self.stub = GatewayStub(channel)
            yield

    async def survey(
        self,
        stock: Stock,
        answered: Callable[[Summary, Sequence[Answer]], None],
        unanswered: Callable[[Wait], None],
    ) -> None:
        """For as long as the gateway answers. These calls are also how that is known."""
        while True:
            if time.monotonic() > self._read_at + _TOKEN_LIFE:
                await self._read_credentials()
            self.has_questions.clear()
            request = encode_questions(stock.next_survey())
            try:
                answered(*decode_reply(await self.stub.Room(request, timeout=PATIENCE)))
            except grpc.aio.AioRpcError as error:
                if error.code() is not grpc.StatusCode.FAILED_PRECONDITION:
                    raise
                unanswered(Wait("SchedulerAway", error.details() or ""))
            await asyncio.sleep(_BETWEEN_SURVEYS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_HEARTBEAT):
                    await self.has_questions.wait()

    def trouble_in(self, error: grpc.aio.AioRpcError | LaharError | TimeoutError) -> Wait:
        address = self.spec["address"]
        if isinstance(error, LaharError):
            return Wait("Misconfigured", str(error))
        if isinstance(error, TimeoutError):
            return Wait(UNREACHABLE, f"Lahar at {address} did not answer in time")
        words = shorten(str(translate(error, address)), 400).partition("; start one")[0]
        if self._token:
            words = words.replace(self._token, "...")
        # A server with the wrong certificate is there, and so are its pods.
        if error.code() in _AWAY and not words.startswith("the server at"):
            return Wait(UNREACHABLE, words)
        return Wait("Refused", f"its gateway refuses the controller: {words}")

    async def _read_credentials(self) -> bytes:
        """Takes the token, and returns the authorities to trust."""
        spec, credentials = self.spec, self._credentials
        if "secretName" in spec:
            secret = await credentials.secret(spec["secretName"])
            source = f"the key `token` of the Secret {spec['secretName']}"
            token, bundle = secret.get("token", b""), secret.get(CA_FILE, b"")
        elif source := spec.get("tokenFile", ""):
            token, bundle = await credentials.file(source), b""
        else:
            raise LaharError("no Secret or file is named for its token")
        if not is_token(text := token.decode("utf-8-sig", errors="replace").strip()):
            raise LaharError(f"{source} holds no token")
        self._token, self._read_at = text, time.monotonic()
        return await credentials.file(spec["caFile"]) if "caFile" in spec else bundle


def _trust_in(bundle: bytes) -> _Trust | None:
    if not bundle:
        return None
    try:
        ssl.create_default_context(cadata=bundle.decode())
    except (OSError, ValueError, TypeError):
        raise LaharError(f"its {CA_FILE} holds no certificate in PEM format") from None
    return _Trust(grpc.ssl_channel_credentials(bundle))
