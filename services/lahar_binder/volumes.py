"""On Kubernetes: holding back a gang's Bindings until all of its claims are bound."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import structlog

from lahar.api.kinds import NODE, POD
from lahar.api.node_terms import labels_and_name
from lahar.api.pods import group_key_of
from lahar.api.storage import Storage
from lahar.api.times import format_duration
from lahar.api.volumes import CLAIM_SOURCES, mounts_of
from lahar.kube.api import MERGE_PATCH, KubeApi, Reply
from lahar.kube.paths import object_path
from lahar.store.connection import Store
from lahar.store.errors import until_available
from lahar.store.ledger import PODS_PER_SCRIPT, Ledger
from lahar.store.records import DELETED, UPDATED, Record
from lahar.store.snapshot import Snapshot
from lahar_binder.cohorts import Cohort, Patch, VolumeError

_CONCURRENT_PATCHES = 16
_CLAIM_MARKS = [f'"{source}"'.encode() for source in CLAIM_SOURCES]

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class _Hold:
    name: str  # Its PodGroup's key, or that of its one pod.
    cohort: Cohort
    is_staged: bool = False
    cause: str | None = None  # Why its pods are given up.
    stirred: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class VolumeGate:
    """All that it knows is in the mirror, so a successor carries on. Only the clock starts anew.

    Invariant: every write names the version that it was decided on. So no volume is given to two
    claims, and no selection is overwritten, whoever else writes.
    """

    kinds = Storage.kinds | {NODE}

    def __init__(self, kube: KubeApi, store: Store, patience: float) -> None:
        self._kube = kube
        self._store = store
        self._patience = patience
        self._slots = asyncio.Semaphore(_CONCURRENT_PATCHES)
        self._storage = Storage()
        self._nodes: dict[str, dict[str, str]] = {}
        self._revision = 0
        self._open: dict[str, _Hold] = {}
        self._by_pod: dict[str, _Hold] = {}
        self._by_claim: dict[str, dict[_Hold, None]] = {}
        self._unstarted: asyncio.Queue[_Hold] = asyncio.Queue()  # No more than there are intents.

    async def until_ready(self, pod: str) -> str | None:
        """Returns the cause, if the pod must not be bound after all."""
        if hold := self._by_pod.get(pod):
            await hold.ended.wait()
        return hold.cause if hold else None

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    group.create_task(self._see_through(await self._unstarted.get()))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    def observe(self, records: Iterable[Record], revision: int) -> None:
        """Show it every record, before any Binding is sent for them."""
        self._revision = revision
        committed: dict[str, Record] = {}
        for record in records:
            if record.kind != POD:
                self._on_other(record)
            elif record.event == DELETED or not record.intent or record.as_intent().is_abandoned:
                committed.pop(record.key, None)
                self._on_pod_gone(record.key)
            elif record.key not in self._by_pod:
                committed[record.key] = record
        # A plan's pods come in one read, unless it was staged. Most reads need no decoding.
        if any(_names_claim(each) or _is_staged(each) for each in committed.values()):
            self._hold_back(list(committed.values()))
        for hold in self._open.values():
            if hold.is_staged:
                hold.stirred.set()

    def _on_other(self, record: Record) -> None:
        if record.kind != NODE:
            for claim in self._storage.observe(record.as_change()):
                for hold in self._by_claim.get(claim, ()):
                    hold.cohort.due[claim] = None
                    hold.stirred.set()
        elif record.event == DELETED:
            self._nodes.pop(record.key, None)
        elif record.event != UPDATED:
            self._nodes[record.key] = labels_and_name(record.decode())

    def _on_pod_gone(self, pod: str) -> None:
        hold = self._by_pod.pop(pod, None)
        if hold and not hold.ended.is_set() and hold.cohort.unbound:
            claim = next(iter(hold.cohort.unbound))
            hold.cause = f"the pod {pod} left while its gang waited for the volume claim {claim}"
            hold.stirred.set()

    def _hold_back(self, committed: Sequence[Record]) -> None:
        for record in committed:
            pod = record.decode()
            name = (record.as_intent().together > 1 and group_key_of(pod)) or f"pod {record.key}"
            hold = self._open.get(name)
            if not hold or hold.cause:
                hold = self._open[name] = _Hold(name, Cohort(self._storage, self._nodes))
                self._unstarted.put_nowait(hold)
            self._by_pod[record.key] = hold
            hold.is_staged |= _is_staged(record)
            hold.cohort.add(mounts := mounts_of(pod), record.node)
            hold.stirred.set()
            for claim, _ in mounts:
                self._by_claim.setdefault(claim, {})[hold] = None

    async def _see_through(self, hold: _Hold) -> None:
        cohort = hold.cohort
        try:
            whole_at = await self._revision_with_all_stages() if hold.is_staged else 0
            async with asyncio.timeout(self._patience):
                while not hold.cause and (
                    cohort.unbound or cohort.due or self._revision < whole_at
                ):
                    await hold.stirred.wait()
                    hold.stirred.clear()
                    if not hold.cause and self._revision >= whole_at:
                        await self._write_all(cohort, cohort.advance())
        except VolumeError as error:
            hold.cause = str(error)
        except TimeoutError:
            hold.cause = f"after {format_duration(self._patience)}, {self._describe_lack(cohort)}"
        self._end(hold)

    async def _revision_with_all_stages(self) -> int:
        await until_available(Ledger(self._store).settle_stages)
        return await until_available(Snapshot(self._store).revision)

    async def _write_all(self, cohort: Cohort, patches: list[Patch]) -> None:
        replies = await asyncio.gather(*map(self._write, patches))
        for patch, reply in zip(patches, replies, strict=True):
            if reply.ok:
                cohort.note_written(patch)
            elif not reply.is_overtaken:
                refusal = f"a write for the volume claim {patch.claim} was refused"
                raise VolumeError(f"{refusal}: {reply.message}")

    async def _write(self, patch: Patch) -> Reply:
        path = object_path(patch.kind, patch.key)
        async with self._slots:
            return await until_available(
                lambda: self._kube.send("PATCH", path, patch.body, MERGE_PATCH)
            )

    def _describe_lack(self, cohort: Cohort) -> str:
        claim = self._storage.claims.get(next(iter(cohort.unbound), ""))
        return self._storage.describe_lack(claim) if claim else "its volumes are not all ready"

    def _end(self, hold: _Hold) -> None:
        if hold.cause:
            log.warning("pods go without their volumes", pods=hold.name, cause=hold.cause)
        if self._open.get(hold.name) is hold:
            del self._open[hold.name]
        for claim in hold.cohort.claims:
            del self._by_claim[claim][hold]
            if not self._by_claim[claim]:
                del self._by_claim[claim]
                self._storage.withdraw_promise(claim)
        hold.ended.set()


def _names_claim(record: Record) -> bool:
    """It may err toward yes."""
    return any(mark in record.body for mark in _CLAIM_MARKS)


def _is_staged(record: Record) -> bool:
    return record.as_intent().together > PODS_PER_SCRIPT
