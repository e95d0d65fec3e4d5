"""Makes sure that the queues `root` and `default` exist, and that every queue has a state."""

from lahar.api.changes import Change, Create, SetStatus, Write
from lahar.api.kinds import KINDS, QUEUE
from lahar.api.names import DEFAULT_QUEUE, ROOT_QUEUE
from lahar.api.objects import Json, version_of
from lahar.api.queues import QueueState
from lahar.api.work_queue import WorkQueue
from lahar.workloads.retries import Retries

_STANDARD_SPECS: dict[str, Json] = {
    ROOT_QUEUE: {"weight": 1, "reclaimable": False},
    DEFAULT_QUEUE: {"weight": 1, "reclaimable": True, "parent": ROOT_QUEUE},
}


class QueueController:
    kinds = frozenset({QUEUE})

    def __init__(self) -> None:
        self._needs: dict[str, Write] = {name: _create(name) for name in _STANDARD_SPECS}
        self._work: WorkQueue[str] = WorkQueue()
        self._retries: Retries[str] = Retries(self._work)
        for name in self._needs:
            self._work.add(name)

    def observe(self, change: Change) -> None:
        name = change.key
        self._needs.pop(name, None)
        if change.deleted:
            if name in _STANDARD_SPECS:
                self._needs[name] = _create(name)
        elif not (status := change.object.get("status", {})).get("state"):
            opened = status | {"state": QueueState.OPEN.value}
            self._needs[name] = SetStatus(QUEUE, name, opened, version_of(change.object))
        if name in self._needs:
            self._work.add(name)

    def step(self, now: float) -> list[Write]:
        writes: list[Write] = []
        self._retries.begin_step()
        while name := self._work.pop(now):
            if not self._retries.holds_back(name, now):
                due = [self._needs[name]] if name in self._needs else []
                writes += self._retries.note(name, due, now)
        return writes

    def next_due(self) -> float | None:
        return self._work.next_due()

    def refused(self, write: Write, message: str, now: float) -> None:
        self._retries.refused(write, message, now)


def _create(name: str) -> Create:
    return Create(
        {
            "apiVersion": KINDS[QUEUE].api_version,
            "kind": QUEUE,
            "metadata": {"name": name},
            "spec": _STANDARD_SPECS[name],
            "status": {"state": QueueState.OPEN.value},
        }
    )
