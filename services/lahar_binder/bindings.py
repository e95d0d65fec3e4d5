"""On Kubernetes: carrying out the ledger's intents, one Binding each."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import TypeVar

import orjson
import structlog
from prometheus_client import Counter, Gauge

from lahar.api.changes import Intent
from lahar.api.kinds import NODE, POD
from lahar.api.names import BOUND_WITH
from lahar.api.objects import Json, split_key
from lahar.api.pods import SCHEDULER_ERROR, fence_condition, unscheduled_condition
from lahar.kube.api import STRATEGIC_PATCH, KubeApi, Reply
from lahar.kube.paths import object_path
from lahar.store.bursts import Bursts
from lahar.store.connection import Store
from lahar.store.errors import until_available
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.store.ledger import Ledger
from lahar.store.records import DELETED, Record
from lahar.store.snapshot import LONGEST_WAIT, Snapshot
from lahar_binder.node_locks import NodeLocks
from lahar_binder.volumes import VolumeGate

T = TypeVar("T")

# A server error may pass, but a webhook that is down gives one too.
_PAUSES_AFTER_ERRORS = (0.25, 1.0, 2.0)
_MIRROR_PATIENCE = 10.0
_UNKNOWN_CAUSE = "its Binding was given up"

_BINDINGS = Counter("lahar_bindings", "Bindings, by how they ended", ["outcome"])
_OPEN = Gauge("lahar_bindings_open", "Pods that are committed, and not yet seen bound")

log = structlog.get_logger()


class Bindings:
    """The intents are on the pods' records in the store, so a successor finds them by listing.

    Invariant: a Binding names the very version at which its intent was read. The ledger frees the
    room only once that version is past, so however late a Binding comes, it overbooks nothing.
    """

    def __init__(
        self, kube: KubeApi, store: Store, fence: Fence, concurrency: int, volumes: VolumeGate
    ) -> None:
        self._kube = kube
        self._fence = fence
        self._ledger = Ledger(store)
        self._feed = Feed(Snapshot(store), {POD, NODE, *volumes.kinds}, rest=0)
        self._volumes = volumes
        self._locks = NodeLocks(kube, store)
        self._bursts = Bursts(store)
        self._slots = asyncio.Semaphore(concurrency)
        self._intents: dict[str, Intent] = {}
        self._causes: dict[str, str] = {}

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._bursts.announce_for_ever())
                group.create_task(self._volumes.run())
                group.create_task(self._locks.run())
                while True:
                    for key, pod in (await self._news()).items():
                        group.create_task(self._carry_out(pod, self._intents[key]))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            _OPEN.set(0)

    async def _news(self) -> dict[str, Record]:
        news: dict[str, Record] = {}
        records = await self._feed.read_records(LONGEST_WAIT)
        self._volumes.observe(records, self._feed.revision)
        self._locks.observe(records)
        for record in (each for each in records if each.kind == POD):
            key = record.key
            if not record.intent or record.event == DELETED:
                for known in (news, self._intents, self._causes):
                    known.pop(key, None)
            elif (intent := record.as_intent()) != self._intents.get(key):
                news[key], self._intents[key] = record, intent
        _OPEN.set(len(self._intents))
        return news

    async def _carry_out(self, pod: Record, intent: Intent) -> None:
        """Ends by itself once the intent is outdated: cancelling a request costs its connection."""
        key = pod.key
        if intent.is_abandoned:
            await self._move_version(key, intent)
        elif cause := await self._volumes.until_ready(key):
            _BINDINGS.labels("no-volume").inc()
            await self._abandon(key, intent, cause)
        elif pod.granted and (cause := await self._lock_node(pod, intent)):
            _BINDINGS.labels("no-lock").inc()
            await self._abandon(key, intent, cause)
        elif cause := await self._bind(pod, intent):
            _BINDINGS.labels("refused").inc()
            log.warning("a Binding was refused", pod=key, node=intent.node, cause=cause)
            await self._abandon(key, intent, f"its Binding to {intent.node} was refused: {cause}")

    async def _lock_node(self, pod: Record, intent: Intent) -> str | None:
        return await self._locks.until_locked(pod) if self._intents.get(pod.key) is intent else None

    async def _bind(self, pod: Record, intent: Intent) -> str | None:
        """Returns the server's words if it refuses for good."""
        key = pod.key
        path, binding = f"{object_path(POD, key)}/binding", _binding(pod, intent)

        async def send() -> Reply | None:
            if self._intents.get(key) is not intent:
                return None
            self._bursts.note_binding()
            return await self._kube.send("POST", path, binding)

        pauses = iter(_PAUSES_AFTER_ERRORS)
        while reply := await self._in_turn(send):
            if reply.ok:
                _BINDINGS.labels("bound").inc()
                return None
            if reply.is_overtaken:
                # A webhook may refuse with any code, and then the mirror has nothing to say.
                await asyncio.sleep(_MIRROR_PATIENCE)
                return reply.message if self._intents.get(key) is intent else None
            pause = next(pauses, None) if reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR else None
            if pause is None:
                return reply.message
            await asyncio.sleep(pause)
        return None

    async def _in_turn(self, send: Callable[[], Awaitable[T]]) -> T:
        """The slot is kept through an outage, so that only so many requests keep knocking."""
        async with self._slots:
            return await until_available(send)

    async def _abandon(self, key: str, intent: Intent, cause: str) -> None:
        if self._intents.get(key) is intent:
            self._causes[key] = cause
            await until_available(lambda: self._ledger.abandon(self._fence, key, intent.version))

    async def _move_version(self, key: str, intent: Intent) -> None:
        """Say on the pod why it is not bound. That same write outdates any Binding on its way."""
        cause = self._causes.get(key, _UNKNOWN_CAUSE)
        why = unscheduled_condition(SCHEDULER_ERROR, cause, time.time())
        # The fence makes it a change even if the cause is the same as last time.
        status = {"conditions": [why, fence_condition(uuid.uuid4().hex)]}
        patch = {"metadata": {"resourceVersion": intent.version}, "status": status}
        path = f"{object_path(POD, key)}/status"

        while self._intents.get(key) is intent:
            reply = await self._in_turn(
                lambda: self._kube.send("PATCH", path, patch, STRATEGIC_PATCH)
            )
            if reply.ok:
                return
            if not reply.is_overtaken:
                log.warning("cannot give a pod's room back", pod=key, cause=reply.message)
            await asyncio.sleep(_MIRROR_PATIENCE)


def _binding(pod: Record, intent: Intent) -> Json:
    """The server copies its annotations to the pod, in the write that gives it its node."""
    namespace, name = split_key(pod.key)
    metadata: Json = {
        "namespace": namespace,
        "name": name,
        "uid": intent.uid,
        "resourceVersion": intent.version,
    }
    annotations = orjson.loads(pod.granted) if pod.granted else {}
    if intent.together > 1:
        annotations[BOUND_WITH] = str(intent.together)
    if annotations:
        metadata["annotations"] = annotations
    target = {"kind": "Node", "name": intent.node}
    return {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
