"""kube-sync's life: take the Lease, resume or rebuild the mirror, and keep it current."""

import asyncio
import socket
import uuid
from collections.abc import Sequence
from contextlib import suppress

import structlog
from prometheus_client import Counter, Gauge
from pydantic import Field

from lahar.api.errors import LaharError
from lahar.api.kinds import POD, POD_GROUP
from lahar.kube.anchor import Anchor
from lahar.kube.api import KubeApi
from lahar.kube.leases import DEFAULT_LEASE_NAMESPACE
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import KUBE_SYNC, Settings, default_port
from lahar.runtime.tasks import until_first_ends
from lahar.store.errors import FencedError, StoreReplacedError
from lahar.store.mirror import Mirror
from lahar.store.writer import Operation
from lahar_kube_sync.complaints import Complaints
from lahar_kube_sync.differences import Differences
from lahar_kube_sync.fencing import fence_waiting_pods
from lahar_kube_sync.growth import GrowthBarrier
from lahar_kube_sync.reflector import Reflector
from lahar_kube_sync.sources import SOURCES

_VOUCH_EVERY, _VOUCH_FOR = 0.5, 3.0
_RELEASE_PATIENCE = 1.0
_CURRENT = Gauge("lahar_mirror_current", "Whether this process vouches for the mirror")
_EPOCHS = Counter("lahar_mirror_epochs", "Times that the mirror was built from nothing")

log = structlog.get_logger()


class SyncSettings(Settings):
    lease_namespace: str = DEFAULT_LEASE_NAMESPACE
    """Where the Lease `lahar` is. Every Lahar that may meet on a cluster must name the same."""
    lease_seconds: int = Field(default=10, ge=1, le=600)
    """How long a standby waits for a holder that has gone silent."""


class Sync:
    def __init__(self, kube: KubeApi, anchor: Anchor, mirror: Mirror) -> None:
        self._kube = kube
        self._anchor = anchor
        self._mirror = mirror
        self._has_led = False
        self._kinds_current: Sequence[asyncio.Event] = ()
        self._is_vouching = False

    async def run(self) -> None:
        while True:
            await self._anchor.acquire()
            try:
                await self._lead()
            except (FencedError, StoreReplacedError) as error:
                log.warning("starting over", cause=str(error))
            finally:
                _CURRENT.set(0)

    async def _lead(self) -> None:
        anchor, mirror = self._anchor, self._mirror
        if anchor.epoch and await mirror.resume(anchor.epoch):
            log.info("resuming the mirror", epoch=anchor.epoch)
            work = self._follow()
        else:
            # Someone may have deleted the Lease, so it is not the only witness.
            has_past = bool(anchor.epoch) or self._has_led or await mirror.exists()
            await anchor.set_epoch(uuid.uuid4().hex)
            work = self._rebuild(has_past)
        self._has_led = True
        await until_first_ends(anchor.keep(), work)

    async def _rebuild(self, has_past: bool) -> None:
        epoch = self._anchor.epoch
        _EPOCHS.inc()
        await self._anchor.until_certain()
        await self._mirror.begin(epoch)
        fenced = await fence_waiting_pods(self._kube, epoch) if has_past else 0
        log.info("building the mirror", epoch=epoch, fenced_pods=fenced)
        await self._follow()

    async def _follow(self) -> None:
        reflectors, complaints = {}, Complaints(self._kube)
        for source in SOURCES:
            stored = await self._mirror.versions(source.kind)
            mirrored = Differences(source, stored, complaints.note)
            reflectors[source.kind] = Reflector(self._kube, source, mirrored, self._write)
        groups = reflectors[POD_GROUP]
        reflectors[POD].barrier = GrowthBarrier(self._kube, groups.mirrored, groups.is_current)
        running = [each.run() for each in reflectors.values()]
        self._kinds_current = [each.is_current for each in reflectors.values()]
        await until_first_ends(self._keep_vouching(), complaints.run(), *running)

    async def _write(self, kind: str, ops: Sequence[Operation], seen: str | None) -> None:
        # Invariant: a mirror gets only what was read while its Lease held. A successor's fence
        # then outdates every version that this epoch's binders can know.
        await self._anchor.until_certain()
        # Or room that a new list of pods frees could be used on a node that has gone meanwhile.
        if self._is_vouching and self._first_lagging():
            await self._vouch(0.0)
        await self._mirror.write(kind, ops, seen)

    def _first_lagging(self) -> asyncio.Event | None:
        return next((each for each in self._kinds_current if not each.is_set()), None)

    async def _vouch(self, seconds: float) -> None:
        self._is_vouching = seconds > 0
        await self._mirror.vouch(seconds)
        _CURRENT.set(seconds > 0)

    async def _keep_vouching(self) -> None:
        """Even a refusal to vouch is written, since that is how a wipe or failover is noticed."""
        while True:
            lagging = self._first_lagging()
            await self._vouch(0.0 if lagging else max(min(_VOUCH_FOR, self._anchor.time_left), 0))
            with suppress(TimeoutError):
                async with asyncio.timeout(_VOUCH_EVERY):
                    await (lagging or asyncio.Event()).wait()


async def _main(host: Host[SyncSettings]) -> None:
    settings, kube = host.settings, host.require_kube()
    holder = f"{socket.gethostname()} {settings.host}:{settings.port or default_port(KUBE_SYNC)}"
    anchor = Anchor(kube, settings.lease_namespace, holder, settings.lease_seconds)
    try:
        await host.serve(Sync(kube, anchor, Mirror(host.store)).run())
    finally:
        with suppress(LaharError, TimeoutError):
            async with asyncio.timeout(_RELEASE_PATIENCE):
                await anchor.release()


SERVICE = Service(KUBE_SYNC, SyncSettings, _main, builds_mirror=True)
