"""Direct dispatch's link to one member: it watches the parts, and carries out orders."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from functools import partial

import grpc
import orjson
import structlog
from prometheus_client import Counter

from lahar.api.errors import LaharError, shorten
from lahar.api.hyperjobs import HUB, MEMBER
from lahar.api.kinds import JOB, POD_GROUP
from lahar.api.objects import Json, split_key
from lahar.catalogues import Credentials
from lahar.federation.direct.dispatcher import Dispatcher
from lahar.federation.direct.member import Member
from lahar.federation.direct.orders import Order
from lahar.runtime.tasks import until_first_ends
from lahar.v1 import gateway_pb2 as pb
from lahar_global_controller.gateways import PATIENCE, Gateway

_ORDERS_AT_ONCE = 8
_BETWEEN_ATTEMPTS = 0.5
_FOR_AN_ORDER = 60.0
_Code = grpc.StatusCode
_REFUSALS = (
    _Code.INVALID_ARGUMENT,
    _Code.PERMISSION_DENIED,
    _Code.NOT_FOUND,
    _Code.FAILED_PRECONDITION,
)
_ORDERS = Counter("lahar_member_orders", "Writes to member clusters", ["verb", "outcome"])

log = structlog.get_logger()


class Link:
    def __init__(
        self,
        member: Member,
        dispatcher: Dispatcher,
        hub: str,
        credentials: Credentials,
        wake: Callable[[], None],
    ) -> None:
        self.member = member
        self.gateway = Gateway(member.cluster["spec"], credentials)
        self._members, self._orders, self._wake = dispatcher.members, dispatcher.orders, wake
        self._selector = f"{HUB}={hub},{MEMBER}={member.name}"
        self._due: asyncio.Queue[Order] = asyncio.Queue()
        self._is_connected = False

    def send(self, order: Order) -> None:
        self._due.put_nowait(order)
        if not self._is_connected:
            self.drop_orders()

    def drop_orders(self) -> None:
        """They are given again, if they still hold when the member is back."""
        while not self._due.empty():
            self._orders.ended(self._due.get_nowait(), time.time(), has_failed=True)

    async def run(self) -> None:
        while True:
            try:
                async with self.gateway.connected():
                    await self._attend()
            except (grpc.aio.AioRpcError, LaharError, TimeoutError) as error:
                # A watch that has fallen behind is begun again, and is no trouble.
                if not (
                    isinstance(error, grpc.aio.AioRpcError) and error.code() is _Code.OUT_OF_RANGE
                ):
                    trouble = self.gateway.trouble_in(error)
                    if not self.member.trouble or self.member.trouble.reason != trouble.reason:
                        log.warning(
                            "a member is out of sight",
                            cluster=self.member.name,
                            cause=trouble.message,
                        )
                    self._members.went_out_of_sight(self.member, trouble, time.time())
            finally:
                self._is_connected = False
                self.drop_orders()
                self._wake()
            await asyncio.sleep(_BETWEEN_ATTEMPTS)

    async def _attend(self) -> None:
        requests = (
            pb.WatchRequest(kind=kind, all_namespaces=True, label_selector=self._selector)
            for kind in (JOB, POD_GROUP)
        )
        streams = [aiter(self.gateway.stub.Watch(request)) for request in requests]
        listed = [obj for stream in streams for obj in await _listed_by(stream)]
        # Or one that may watch but not ask would be in and out of sight for ever.
        await self._check_room()
        self._members.came_into_sight(self.member, listed)
        self._is_connected = True
        log.info("a member is in sight", cluster=self.member.name)
        survey = self.gateway.survey(
            self.member.stock,
            partial(self._tell, self._members.surveyed),
            partial(self._tell, self._members.was_not_surveyed),
        )
        workers = (self._carry_out_orders() for _ in range(_ORDERS_AT_ONCE))
        await until_first_ends(survey, *map(self._follow, streams), *workers)

    async def _check_room(self) -> None:
        try:
            await self.gateway.stub.Room(pb.RoomRequest(), timeout=PATIENCE)
        except grpc.aio.AioRpcError as error:
            if error.code() is not _Code.FAILED_PRECONDITION:
                raise

    def _tell(self, listener: Callable[..., None], *news: object) -> None:
        listener(self.member, *news)
        self._wake()

    async def _follow(self, stream: AsyncIterator[pb.WatchResponse]) -> None:
        async for event in stream:
            if event.json:
                is_deleted = event.type == pb.WatchResponse.TYPE_DELETED
                self._members.saw(self.member, orjson.loads(event.json), deleted=is_deleted)
                self._wake()

    async def _carry_out_orders(self) -> None:
        while True:
            order, has_failed, refusal = await self._due.get(), True, ""
            try:
                await self._carry_out(order)
                has_failed = False
            except grpc.aio.AioRpcError as error:
                cause = shorten(error.details() or error.code().name, 600)
                log.warning(
                    "an order has failed", cluster=order.cluster, job=order.key, cause=cause
                )
                refusal = cause if error.code() in _REFUSALS else ""
            finally:
                _ORDERS.labels(
                    "apply" if order.job else "delete", "failed" if has_failed else "done"
                ).inc()
                self._orders.ended(order, time.time(), has_failed=has_failed, refusal=refusal)
                self._wake()

    async def _carry_out(self, order: Order) -> None:
        stub, (namespace, name) = self.gateway.stub, split_key(order.key)
        if order.job:
            manifest = pb.Manifest(json=orjson.dumps(order.job).decode(), source=f"the job {name}")
            await stub.Apply(pb.ApplyRequest(manifests=[manifest]), timeout=_FOR_AN_ORDER)
            return
        try:
            request = pb.DeleteRequest(kind=JOB, namespace=namespace, name=name, uid=order.uid)
            await stub.Delete(request, timeout=_FOR_AN_ORDER)
        except grpc.aio.AioRpcError as error:
            if error.code() is not _Code.NOT_FOUND:
                raise


async def _listed_by(stream: AsyncIterator[pb.WatchResponse]) -> list[Json]:
    objects: list[Json] = []
    while True:
        async with asyncio.timeout(PATIENCE):
            event = await anext(stream, None)
        if not event:
            raise TimeoutError
        if event.type == pb.WatchResponse.TYPE_BOOKMARK:
            return objects
        objects.append(orjson.loads(event.json))
