"""The life of a service process, from its settings to its clean stop."""

import asyncio
import gc
import signal
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import grpc
import prometheus_client
import structlog
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from lahar.runtime.channels import CHANNEL_OPTIONS, SERVER_OPTIONS, bearer
from lahar.runtime.guard import Guard
from lahar.runtime.home import USER, Home
from lahar.runtime.logs import configure_logs
from lahar.runtime.ports import require_free_port
from lahar.runtime.settings import METRICS_PORT_OFFSET, SERVICES, Settings, default_port
from lahar.store.connection import Store
from lahar.store.errors import FencedError, UnavailableError
from lahar.store.leases import Fence, Lease
from lahar.store.snapshot import Snapshot

S = TypeVar("S", bound=Settings)
Work = Coroutine[Any, Any, None]

_MOST_CONCURRENT_CALLS = 1024
_STOP_GRACE = 0.5
# Services hold many long-lived records and make few cycles, so frequent collection finds nothing.
GC_THRESHOLDS = (50_000, 20, 50)

log = structlog.get_logger()


@dataclass(frozen=True)
class Service(Generic[S]):
    """What a service's package exports, under the entry point group `lahar.services`.

    `main` adds its servicers to `host.server`, and then awaits `host.serve`.
    """

    name: str
    settings: type[S]
    main: Callable[["Host[S]"], Awaitable[None]]
    callers: frozenset[str] = frozenset()
    rpc_services: tuple[str, ...] = ()

    def run(self, settings: S) -> None:
        """Serve until SIGTERM or SIGINT."""
        configure_logs(self.name, settings.log_level)
        gc.freeze()
        gc.set_threshold(*GC_THRESHOLDS)
        uvloop.run(self._run(settings))

    async def _run(self, settings: S) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        store = await Store.open(settings.redis_url, settings.key_prefix)
        try:
            await self.main(Host(self, settings, store, stopping))
        finally:
            await store.close()
        log.info("stopped")


class Host(Generic[S]):
    """What a running service is given."""

    def __init__(
        self, service: Service[S], settings: S, store: Store, stopping: asyncio.Event
    ) -> None:
        self.settings = settings
        self.store = store
        self.snapshot = Snapshot(store)
        self.home = Home(settings.home)
        tokens = {caller: self.home.token(caller) for caller in (USER, *SERVICES)}
        self.credentials = bearer(tokens[service.name])
        self.server = grpc.aio.server(
            interceptors=[Guard(tokens, service.callers)],
            options=SERVER_OPTIONS,
            maximum_concurrent_rpcs=_MOST_CONCURRENT_CALLS,
        )
        self._service = service
        self._stopping = stopping
        self._port = settings.port or default_port(service.name)
        self._address = f"{settings.host}:{self._port}"

    def channel(self, address: str) -> grpc.aio.Channel:
        """A channel to another service. Pass `credentials` as each call's metadata."""
        return grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)

    async def serve(self, *work: Work) -> None:
        """Answer calls and run `work`. Returns when told to stop, and raises if the work fails."""
        try:
            checks = await self._start()
        except BaseException:
            for each in work:
                each.close()
            raise
        try:
            await until_first_ends(self._wait_for_stop(), *work)
        finally:
            await checks.enter_graceful_shutdown()
            await self.server.stop(_STOP_GRACE)

    async def lead(self, work: Callable[[Fence], Work]) -> None:
        """Run `work` whenever this process holds the service's lease, from scratch each time."""
        holder = f"{socket.gethostname()} {self._address}"
        lease = Lease(self.store, self._service.name, holder)
        while True:
            fence = await lease.acquire()
            log.info("leading", token=fence.token)
            try:
                await until_first_ends(lease.keep(fence), work(fence))
            except FencedError as error:
                log.warning("no longer leading", cause=str(error))
            finally:
                with suppress(UnavailableError, TimeoutError):
                    await asyncio.wait_for(lease.release(fence), _STOP_GRACE)

    async def _wait_for_stop(self) -> None:
        await self._stopping.wait()

    async def _start(self) -> health.aio.HealthServicer:
        host = self.settings.host
        metrics_port = self.settings.metrics_port or self._port + METRICS_PORT_OFFSET
        for port in (self._port, metrics_port):
            require_free_port(host, port)
        checks = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(checks, self.server)
        names = (*self._service.rpc_services, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, self.server)
        for name in ("", *self._service.rpc_services):
            await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
        prometheus_client.start_http_server(metrics_port, host)
        self.server.add_insecure_port(self._address)
        await self.server.start()
        log.info("serving", address=self._address, metrics_port=metrics_port)
        return checks


async def until_first_ends(*work: Work) -> None:
    """Run all of the work, and cancel the rest when one part returns or raises."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
