"""Dispatch by way of Karmada: against its API server alone, under a Lease there."""

import asyncio
import socket
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import grpc
import structlog

from lahar.api import kinds
from lahar.api.admission.unvetted import vetted_for_karmada
from lahar.api.data_sources import WORKLOADS
from lahar.api.errors import LaharError
from lahar.api.times import parse_duration
from lahar.cluster.api_server import ApiServerCluster
from lahar.federation.data import DataSources
from lahar.federation.karmada.clusters import Site, Sites
from lahar.federation.karmada.controllers import karmada_controllers
from lahar.kube.anchor import Anchor
from lahar.kube.informer import Informer
from lahar.runtime.driver import drive
from lahar.runtime.host import Host
from lahar.runtime.tasks import until_first_ends
from lahar.store.errors import FencedError, UnavailableError
from lahar_global_controller.credentials import HostCredentials
from lahar_global_controller.gateways import Gateway
from lahar_global_controller.lookups import Lookups
from lahar_global_controller.settings import SETTLING, GlobalSettings

_LEASE, _LEASE_SECONDS = "lahar-global-controller", 15
_OPTIONAL = (kinds.HYPER_JOB, kinds.DATA_SOURCE, kinds.DATA_SOURCE_CLAIM)
_BETWEEN_ATTEMPTS = 2.0

log = structlog.get_logger()


async def lead(host: Host[GlobalSettings]) -> None:
    holder = f"{socket.gethostname()} {uuid.uuid4().hex[:8]}"
    anchor = Anchor(
        host.require_kube(), host.settings.lease_namespace, holder, _LEASE_SECONDS, _LEASE
    )
    while True:
        await anchor.acquire()
        log.info("leading")
        try:
            await until_first_ends(anchor.keep(), _Karmada(host, anchor).run())
        except FencedError as error:
            log.warning("no longer leading", cause=str(error))
        finally:
            with suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(1):
                    await anchor.release()


class _Karmada:
    def __init__(self, host: Host[GlobalSettings], anchor: Anchor) -> None:
        kube, self._sites = host.require_kube(), Sites()
        data = DataSources(parse_duration(host.settings.data_refresh), list(WORKLOADS))
        self._together = karmada_controllers(data, self._sites, settling=SETTLING)
        shapes = dict.fromkeys(self._together.kinds, vetted_for_karmada)
        self._informer = Informer(kube, shapes, _OPTIONAL)
        self._cluster = ApiServerCluster(kube, self._informer, anchor.until_certain)
        self._credentials = HostCredentials(host)
        self._lookups = Lookups(host, self._credentials, data, self._informer.interrupt)
        self._surveys: dict[Site, tuple[Gateway, asyncio.Task[None]]] = {}
        self._group = asyncio.TaskGroup()

    async def run(self) -> None:
        await until_first_ends(self._informer.run(), self._drive(), self._lookups.run())

    async def _drive(self) -> None:
        async with self._group:
            await drive(self._together, self._informer, self._cluster, self._after_step)

    async def _after_step(self) -> None:
        self._lookups.start_those_due()
        for site, (gateway, task) in list(self._surveys.items()):
            if self._sites.by_name.get(site.name) is not site or site.gateway != gateway.spec:
                del self._surveys[site]
                task.cancel()
        for site in (each for each in self._sites.by_name.values() if each.gateway):
            if site not in self._surveys:
                gateway = Gateway(site.gateway, self._credentials)
                self._surveys[site] = gateway, self._group.create_task(self._survey(site, gateway))
            if site.stock.is_survey_due:
                self._surveys[site][0].has_questions.set()

    async def _survey(self, site: Site, gateway: Gateway) -> None:
        def tell(listener: Callable[..., None], *news: object) -> None:
            listener(site, *news)
            self._informer.interrupt()

        unanswered = partial(tell, self._sites.was_not_surveyed)
        while True:
            try:
                async with gateway.connected():
                    await gateway.survey(
                        site.stock, partial(tell, self._sites.surveyed), unanswered
                    )
            except (grpc.aio.AioRpcError, LaharError) as error:
                unanswered(gateway.trouble_in(error))
            await asyncio.sleep(_BETWEEN_ATTEMPTS)
