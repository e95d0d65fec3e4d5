"""On Kubernetes: one pod at a time is given its cards on a node.

The kubelet does not tell a device plugin which pod it allocates for, and the plugin takes a pending
one of its node. Some plugins then remove the node's lock. The binder removes what is left.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

import orjson
import structlog

from lahar.api.devices.families import lock_name, shares_of
from lahar.api.kinds import NODE, POD
from lahar.api.objects import Json, annotations_of, version_of
from lahar.api.pods import PodPhase, phase_of
from lahar.api.times import format_timestamp, parse_timestamp
from lahar.kube.api import MERGE_PATCH, KubeApi, Reply
from lahar.kube.paths import object_path
from lahar.store.connection import Store
from lahar.store.errors import until_available
from lahar.store.records import DELETED, Record
from lahar.store.snapshot import Snapshot

# A lock is only a time. This is written with it, so that any binder knows it for Lahar's.
LOCKED_FOR = "lahar/locked-for"
STALE_AFTER = 300.0

_IS_MARKED = LOCKED_FOR.encode()
_MIRROR_PATIENCE = 10.0
_PAUSES_AFTER_ERRORS = (0.25, 1.0, 2.0)
_CONCURRENT_PATCHES = 16

log = structlog.get_logger()


class _Mark(NamedTuple):
    pod: str = ""
    uid: str = ""
    lock: str = ""
    since: str = ""


class _Waiter(NamedTuple):
    uid: str
    lock: str
    answer: asyncio.Future[str | None]


@dataclass(slots=True)
class _Line:
    """The pods that wait for one node, in order."""

    waiters: dict[str, _Waiter] = field(default_factory=dict)
    stirred: asyncio.Event = field(default_factory=asyncio.Event)
    followed: set[str] = field(default_factory=set)  # They, and the pod that has the lock.
    written: Json | None = None  # The node as the last patch left it, which the mirror may lack.
    errors: int = 0  # In a row.


class NodeLocks:
    """Each node that is locked or wanted has a task of its own, so none waits for another."""

    def __init__(self, kube: KubeApi, store: Store) -> None:
        self._kube = kube
        self._snapshot = Snapshot(store)
        self._slots = asyncio.Semaphore(_CONCURRENT_PATCHES)
        self._lines: dict[str, _Line] = {}
        self._by_pod: dict[str, set[str]] = {}  # The nodes that it waits for, or has locked.
        self._unstarted: asyncio.Queue[str] = asyncio.Queue()  # No more than there are nodes.

    async def until_locked(self, pod: Record) -> str | None:
        """Returns the cause, if its node cannot be locked. Ends too if its intent is outdated."""
        locks = (lock_name(share.family) for share in shares_of(pod.decode()))
        if not (lock := next(filter(None, locks), "")):
            return None
        line, answer = self._line_at(pod.node), asyncio.get_running_loop().create_future()
        if earlier := line.waiters.get(pod.key):
            _answer(earlier, None)
        line.waiters[pod.key] = waiter = _Waiter(pod.uid, lock, answer)
        self._follow(pod.node, line.followed | {pod.key})
        line.stirred.set()
        return await waiter.answer

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    group.create_task(self._tend(await self._unstarted.get()))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    def observe(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.kind == POD:
                if record.key in self._by_pod:
                    self._on_pod(record)
            elif record.kind == NODE and (record.key in self._lines or _IS_MARKED in record.body):
                self._line_at(record.key).stirred.set()

    def _on_pod(self, pod: Record) -> None:
        is_to_bind = pod.event != DELETED and pod.intent and not pod.as_intent().is_abandoned
        for node in self._by_pod[pod.key]:
            line = self._lines[node]
            waiter = line.waiters.get(pod.key)
            if waiter and not (is_to_bind and (pod.uid, pod.node) == (waiter.uid, node)):
                _answer(line.waiters.pop(pod.key), None)
            line.stirred.set()

    def _line_at(self, node: str) -> _Line:
        if node not in self._lines:
            self._lines[node] = _Line()
            self._unstarted.put_nowait(node)
        return self._lines[node]

    async def _tend(self, node: str) -> None:
        line = self._lines[node]
        while True:
            line.stirred.clear()
            obj = await self._newest(node, line)
            mark = _mark_on(obj) if obj else None
            involved = {*line.waiters, *([mark.pod] if mark else ())}
            self._follow(node, involved)
            if not involved and not line.stirred.is_set():
                del self._lines[node]
                return
            pause = await self._step(node, line, obj, mark) if involved else 0.0
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await line.stirred.wait()

    async def _step(self, node: str, line: _Line, obj: Json | None, mark: _Mark | None) -> float:
        """Returns how long there is nothing more to do, unless the node or its pods change."""
        if not obj:
            while line.waiters:
                _answer(line.waiters.popitem()[1], f"its node {node} has gone")
            return 0.0
        if not mark:
            return await self._lock(obj, line)
        is_standing = annotations_of(obj).get(mark.lock) == mark.since
        left = _time_left(mark.since)
        if is_standing and left and await self._is_allocating(mark, node):
            if (waiter := line.waiters.get(mark.pod)) and waiter.uid == mark.uid:
                _answer(line.waiters.pop(mark.pod), None)
            return left
        gone = [LOCKED_FOR, mark.lock] if is_standing else [LOCKED_FOR]
        pause, refusal = await self._annotate(obj, line, dict.fromkeys(gone))
        if refusal:
            log.warning("cannot unlock a node", node=node, cause=refusal)
            return _MIRROR_PATIENCE
        return pause

    async def _lock(self, obj: Json, line: _Line) -> float:
        pod, waiter = next(iter(line.waiters.items()))
        if left := _time_left(annotations_of(obj).get(waiter.lock, "")):
            return left
        mark = _Mark(pod, waiter.uid, waiter.lock, format_timestamp(time.time()))
        added = {mark.lock: mark.since, LOCKED_FOR: " ".join(mark)}
        pause, refusal = await self._annotate(obj, line, added)
        if refusal and line.waiters.get(pod) is waiter:
            _answer(line.waiters.pop(pod), f"its node could not be locked: {refusal}")
        return pause

    async def _annotate(self, obj: Json, line: _Line, annotations: Json) -> tuple[float, str]:
        """Returns a pause, and the server's words if it refuses for good."""
        patch = {"metadata": {"resourceVersion": version_of(obj), "annotations": annotations}}
        path = object_path(NODE, obj["metadata"]["name"])
        async with self._slots:
            reply: Reply = await until_available(
                lambda: self._kube.send("PATCH", path, patch, MERGE_PATCH)
            )
        if reply.ok:
            line.written, line.errors = reply.object(), 0
            return 0.0, ""
        if reply.is_overtaken:
            return _MIRROR_PATIENCE, ""
        if reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR and line.errors < len(
            _PAUSES_AFTER_ERRORS
        ):
            line.errors += 1
            return _PAUSES_AFTER_ERRORS[line.errors - 1], ""
        line.errors = 0
        return 0.0, reply.message

    async def _newest(self, node: str, line: _Line) -> Json | None:
        mirrored = await until_available(lambda: self._snapshot.get(NODE, node))
        if mirrored and line.written and int(version_of(line.written)) > int(version_of(mirrored)):
            return line.written
        return mirrored

    async def _is_allocating(self, mark: _Mark, node: str) -> bool:
        """Also while a Binding could still land. A kubelet allocates before its first status."""
        found = await until_available(lambda: self._snapshot.records(POD, [mark.pod]))
        if not found or (found[0].uid, found[0].node) != (mark.uid, node):
            return False
        status = orjson.loads(found[0].status or b"{}")
        return phase_of({"status": status}) == PodPhase.PENDING and "startTime" not in status

    def _follow(self, node: str, pods: set[str]) -> None:
        line = self._lines[node]
        before, line.followed = line.followed, pods
        for pod in pods - before:
            self._by_pod.setdefault(pod, set()).add(node)
        for pod in before - pods:
            self._by_pod[pod].discard(node)
            if not self._by_pod[pod]:
                del self._by_pod[pod]


def _answer(waiter: _Waiter, cause: str | None) -> None:
    if not waiter.answer.done():
        waiter.answer.set_result(cause)


def _mark_on(node: Json) -> _Mark | None:
    text = annotations_of(node).get(LOCKED_FOR)
    return None if text is None else _Mark(*text.split()[: len(_Mark._fields)])


def _time_left(lock: str) -> float:
    """Zero for one that is stale, as is one that holds no time, or one far in the future."""
    try:
        age = time.time() - parse_timestamp(lock)
    except (ValueError, OverflowError):
        return 0.0
    return STALE_AFTER - age if abs(age) < STALE_AFTER else 0.0
