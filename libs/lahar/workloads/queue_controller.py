"""Makes sure that the queues `root` and `default` exist, and that every queue has a state."""

from lahar.api.changes import Change, Create, SetStatus, Write
from lahar.api.kinds import KINDS, QUEUE
from lahar.api.names import DEFAULT_QUEUE, ROOT_QUEUE
from lahar.api.objects import Json, version_of
from lahar.api.queues import QueueState

_STANDARD_SPECS: dict[str, Json] = {
    ROOT_QUEUE: {"weight": 1, "reclaimable": False},
    DEFAULT_QUEUE: {"weight": 1, "reclaimable": True, "parent": ROOT_QUEUE},
}


class QueueController:
    kinds = frozenset({QUEUE})

    def __init__(self) -> None:
        self._due: dict[str, Write] = {name: _create(name) for name in _STANDARD_SPECS}

    def observe(self, change: Change) -> None:
        self._due.pop(change.key, None)
        if change.deleted:
            if change.key in _STANDARD_SPECS:
                self._due[change.key] = _create(change.key)
        elif not (status := change.object.get("status", {})).get("state"):
            opened = status | {"state": QueueState.OPEN.value}
            self._due[change.key] = SetStatus(QUEUE, change.key, opened, version_of(change.object))

    def step(self, now: float) -> list[Write]:
        due, self._due = self._due, {}
        return list(due.values())

    def next_due(self) -> float | None:
        return 0.0 if self._due else None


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
