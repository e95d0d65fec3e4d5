"""The life of a service process, from its settings to its clean stop."""

import asyncio
import gc
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING, Generic, TypeVar

import grpc
import structlog
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from lahar.api.addresses import join_address
from lahar.api.errors import LaharError
from lahar.api.objects import Json
from lahar.cluster.port import Cluster
from lahar.cluster.standalone import StandaloneCluster
from lahar.kube.paths import object_path
from lahar.runtime.access import channel_to, check_access, guard_for, listen, open_store
from lahar.runtime.channels import SERVER_OPTIONS, quiet_grpc
from lahar.runtime.guard import Guard
from lahar.runtime.home import Home
from lahar.runtime.logs import configure_logs
from lahar.runtime.ports import require_free_port
from lahar.runtime.probes import Probes
from lahar.runtime.settings import METRICS_PORT_OFFSET, ProcessSettings, Settings, default_port
from lahar.runtime.tasks import Work, until_first_ends, until_set
from lahar.runtime.workers import report_to_parent, supervise
from lahar.store.connection import Store
from lahar.store.errors import FencedError, StoreReplacedError, UnavailableError, until_available
from lahar.store.leases import Fence, Lease
from lahar.store.pulses import beat, take_leave
from lahar.store.roster import Roster
from lahar.store.snapshot import Snapshot

if TYPE_CHECKING:
    from lahar.kube.api import KubeApi

S = TypeVar("S", bound=ProcessSettings)

_MOST_CONCURRENT_CALLS = 1024
_STOP_GRACE = 0.5
# Services hold many long-lived records and make few cycles, so frequent collection finds nothing.
GC_THRESHOLDS = (50_000, 20, 50)

log = structlog.get_logger()


@dataclass(frozen=True)
class Service(Generic[S]):
    """What a service's package exports, under the entry point group `lahar.services`.

    `main` adds its servicers to `host.server`, and then awaits `host.serve`. On Kubernetes it is
    called once the mirror is complete, and again with a new host for each new epoch.
    """

    name: str
    settings: type[S]
    main: Callable[["Host[S]"], Awaitable[None]]
    callers: frozenset[str] = frozenset()
    rpc_services: tuple[str, ...] = ()
    builds_mirror: bool = False
    serves_grpc: bool = True  # If not, it listens only for probes and metrics.
    callers_of: Mapping[str, frozenset[str]] = field(default_factory=dict)  # As Guard's.
    most_calls: Callable[[S], int] = lambda settings: _MOST_CONCURRENT_CALLS
    server_options: Mapping[str, int] = field(default_factory=dict)

    def run(self, settings: S, worker: int | None = None) -> None:
        """Serve until SIGTERM or SIGINT. `worker` tells apart the processes that share a port."""
        if self.serves_grpc:
            check_access(settings)
        configure_logs(self.name, settings.log_level)
        quiet_grpc()
        gc.freeze()
        gc.set_threshold(*GC_THRESHOLDS)
        uvloop.run(self._run(settings, worker))

    async def _run(self, settings: S, worker: int | None) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        probes, port = Probes(), settings.port or default_port(self.name)
        metrics_port = settings.metrics_port or port + METRICS_PORT_OFFSET
        if worker is None and settings.processes > 1:
            require_free_port(settings.host, port)
            await supervise(self.name, settings, metrics_port, stopping)
            return
        async with AsyncExitStack() as cleanup:
            if worker is None:
                probes.start(settings.host, metrics_port)
            else:
                structlog.contextvars.bind_contextvars(worker=worker)
                cleanup.callback(asyncio.create_task(report_to_parent(probes, stopping)).cancel)
            kube = await self._connect_to_kubernetes(settings, cleanup)
            store = await self._connect_to_redis(settings, cleanup, stopping)
            while not stopping.is_set():
                if store and store.is_mirror and not self.builds_mirror:
                    await until_first_ends(store.join_mirror(), until_set(stopping))
                try:
                    if not stopping.is_set():
                        await self.main(Host(self, settings, store, kube, stopping, probes, worker))
                    break
                except StoreReplacedError as error:
                    if not kube:
                        raise
                    log.warning("starting over", cause=str(error))
        log.info("stopped")

    async def _connect_to_kubernetes(
        self, settings: S, cleanup: AsyncExitStack
    ) -> "KubeApi | None":
        if not settings.on_kubernetes:
            return None
        # A second and 50 MB, which a standalone stack is spared.
        from lahar.kube.api import KubeApi

        kube = KubeApi(settings.kubeconfig, self.name, settings.kube_context)
        cleanup.push_async_callback(kube.close)
        await kube.check()
        return kube

    async def _connect_to_redis(
        self, settings: S, cleanup: AsyncExitStack, stopping: asyncio.Event
    ) -> Store | None:
        """None if it needs none, or is stopped first."""
        if not (isinstance(settings, Settings) and settings.needs_store):
            return None
        store = None

        async def connect() -> None:
            nonlocal store
            store = await open_store(settings)
            cleanup.push_async_callback(store.close)

        # A cluster starts its pods in any order, and is slow to restart one that has ended.
        attempts = until_available(connect) if settings.on_kubernetes else connect()
        await until_first_ends(attempts, until_set(stopping))
        return store


class Host(Generic[S]):
    """What a running service is given."""

    def __init__(
        self,
        service: Service[S],
        settings: S,
        store: Store | None,
        kube: "KubeApi | None",
        stopping: asyncio.Event,
        probes: Probes,
        worker: int | None = None,
    ) -> None:
        self.settings = settings
        self.kube = kube  # None in a standalone stack.
        self.home = Home(settings.home)
        self._service = service
        self._store = store
        self._probes = probes
        self._stopping = stopping
        self._port = settings.port or default_port(service.name)
        self._address = join_address(settings.host, self._port)
        self._shares_port = worker is not None
        self._holder = f"{socket.gethostname()} {self._address}" + f" {worker}" * self._shares_port

    @cached_property
    def _guard(self) -> Guard:
        return guard_for(self.settings, self.kube, self._service.callers, self._service.callers_of)

    @cached_property
    def server(self) -> grpc.aio.Server:
        service, reuse = self._service, {"grpc.so_reuseport": int(self._shares_port)}
        return grpc.aio.server(
            interceptors=[self._guard],
            options=[*{**dict(SERVER_OPTIONS), **service.server_options, **reuse}.items()],
            maximum_concurrent_rpcs=service.most_calls(self.settings),
        )

    @property
    def store(self) -> Store:
        assert self._store, "only a service whose settings are `Settings` has a store"
        return self._store

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.store)

    def require_kube(self) -> "KubeApi":
        if not self.kube:
            raise LaharError(f"{self._service.name} needs --kubeconfig FILE or --in-cluster")
        return self.kube

    def cluster(self, fence: Fence | None = None, *, gives_way: bool = False) -> Cluster:
        """The write port. With a fence, it raises FencedError once that lease has passed on.

        One that `gives_way` is for writes that nobody waits for, and lets Bindings go first.
        """
        if not self.kube:
            return StandaloneCluster(self.store, fence)
        from lahar.cluster.kubernetes import KubernetesCluster

        return KubernetesCluster(self.kube, self.store, fence, gives_way=gives_way)

    async def fetch(self, kind: str, key: str) -> Json | None:
        """An object that a mirror lacks, from the truth. Raises ValueError if that is refused."""
        if not (kube := self.kube):
            return await until_available(lambda: self.snapshot.get(kind, key))
        reply = await until_available(lambda: kube.send("GET", object_path(kind, key)))
        try:
            return None if reply.status == HTTPStatus.NOT_FOUND else reply.object()
        except LaharError as error:
            raise ValueError(f"the {kind} {key} cannot be read: {error}") from None

    def channel(self, address: str) -> grpc.aio.Channel:
        """A channel to another service, whose calls are made as this one."""
        return channel_to(address, self.settings, self._service.name)

    async def prepare(self, work: Work) -> bool:
        """Run what must be done before `serve`. Returns False if it is told to stop first."""
        await until_first_ends(until_set(self._stopping), work)
        return not self._stopping.is_set()

    async def serve(self, *work: Work) -> None:
        """Answer calls and run `work`. Returns when told to stop, and raises if the work fails."""
        async with AsyncExitStack() as cleanup:
            try:
                if self._service.serves_grpc:
                    await self._start(cleanup)
            except BaseException:
                for each in work:
                    each.close()
                raise
            if self._store:
                await cleanup.enter_async_context(self._beating(self._store))
            self._probes.is_ready = True
            try:
                await until_first_ends(until_set(self._stopping), *work)
            finally:
                self._probes.is_ready = False

    async def lead(self, work: Callable[[Fence], Work]) -> None:
        """Run `work` whenever this process holds the service's lease, from scratch each time."""
        lease = Lease(self.store, self._service.name, self._holder)
        while True:
            fence = await lease.acquire()
            log.info("leading", token=fence.token)
            try:
                await until_first_ends(lease.keep(fence), work(fence))
            except FencedError as error:
                log.warning("no longer leading", cause=str(error))
            finally:
                await _if_quick(lease.release(fence))

    @asynccontextmanager
    async def roster(self) -> AsyncIterator[Roster]:
        """This process's place among the service's replicas. It joins when it first renews it."""
        roster = Roster(self.store, self._service.name, self._holder)
        try:
            yield roster
        finally:
            await _if_quick(roster.leave())

    @asynccontextmanager
    async def _beating(self, store: Store) -> AsyncIterator[None]:
        """One that fails, or is killed, is left to show as silent."""
        heart = asyncio.create_task(beat(store, self._service.name, self._holder))
        try:
            yield
        finally:
            heart.cancel()
        await _if_quick(take_leave(store, self._holder))

    async def _start(self, cleanup: AsyncExitStack) -> None:
        if not self._shares_port:
            require_free_port(self.settings.host, self._port)
        checks = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(checks, self.server)
        names = (*self._service.rpc_services, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, self.server)
        for name in ("", *self._service.rpc_services):
            await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
        listen(self.server, self._address, self.settings)
        await self.server.start()
        cleanup.push_async_callback(self._guard.until_calls_end, _STOP_GRACE)
        cleanup.push_async_callback(self.server.stop, _STOP_GRACE)
        cleanup.push_async_callback(checks.enter_graceful_shutdown)
        log.info("serving", address=self._address)


async def _if_quick(farewell: Work) -> None:
    """A lease that cannot be given up runs out."""
    with suppress(UnavailableError, StoreReplacedError, TimeoutError):
        async with asyncio.timeout(_STOP_GRACE):
            await farewell
