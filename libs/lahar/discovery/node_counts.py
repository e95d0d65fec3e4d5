"""Keeps `status.nodeCount` of every HyperNode, discovered or not."""

import math
from typing import NamedTuple

from lahar.api.changes import WRITES_PER_STEP, Change, SetStatus, Write
from lahar.api.hypernodes import Fabric, read_hypernode
from lahar.api.kinds import HYPER_NODE, NODE
from lahar.api.objects import Json, labels_of, version_of
from lahar.api.work_queue import WorkQueue
from lahar.workloads.retries import Retries

# A count goes over all nodes, and nodes come in bursts.
_BETWEEN_COUNTS = 1.0


class _Status(NamedTuple):
    fields: Json
    version: str


class NodeCounter:
    """As in Volcano, the count is of direct members: nodes, and HyperNodes."""

    kinds = frozenset({HYPER_NODE, NODE})

    def __init__(self) -> None:
        self._fabric = Fabric()
        self._statuses: dict[str, _Status] = {}
        self._is_stale = False
        self._counted_at = -math.inf
        self._work: WorkQueue[str] = WorkQueue()
        self._retries: Retries[str] = Retries(self._work)

    def observe(self, change: Change) -> None:
        name = change.key
        if change.kind == NODE:
            if change.update:
                return
            self._fabric.set_node(name, None if change.deleted else labels_of(change.object))
        elif change.deleted:
            self._fabric.set_hypernode(name, None)
            self._statuses.pop(name, None)
            self._retries.forgive(name)
        else:
            obj = change.object
            self._fabric.set_hypernode(name, read_hypernode(obj))
            self._statuses[name] = _Status(obj.get("status") or {}, version_of(obj))
        self._is_stale = bool(self._statuses)

    def step(self, now: float) -> list[Write]:
        self._retries.begin_step()
        if (due := self.next_due()) is None or now < due:
            return []
        self._is_stale, self._counted_at = False, now
        while self._work.pop(now):
            pass  # Every HyperNode is looked at below.
        writes: list[Write] = []
        for name, domain in self._fabric.domains().items():
            status, count = self._statuses[name], len(domain.own_nodes) + len(domain.children)
            if status.fields.get("nodeCount") == count or self._retries.holds_back(name, now):
                continue
            if len(writes) == WRITES_PER_STEP:
                self._is_stale = True
                break
            write = SetStatus(
                HYPER_NODE, name, status.fields | {"nodeCount": count}, status.version
            )
            writes += self._retries.note(name, [write], now)
        return writes

    def next_due(self) -> float | None:
        due = 0.0 if self._is_stale else self._work.next_due()
        return None if due is None else max(due, self._counted_at + _BETWEEN_COUNTS)

    def refused(self, write: Write, message: str, now: float) -> None:
        self._retries.refused(write, message, now)
