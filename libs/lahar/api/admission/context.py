"""What an object is judged against: the stored objects, and the others of the same apply."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from lahar.api.admission.queue_edits import QueueEdit
from lahar.api.admission.report import Report
from lahar.api.errors import unknown
from lahar.api.hypernodes import read_hypernode
from lahar.api.kinds import HYPER_NODE, PRIORITY_CLASS, QUEUE
from lahar.api.names import DEFAULT_QUEUE, INVALID, ROOT_QUEUE, SYSTEM_PRIORITIES
from lahar.api.objects import Json, annotations_of
from lahar.api.queue_closing import closed_ancestor, with_mark
from lahar.api.queues import is_open, parent_of

Objects = Mapping[str, Mapping[str, Json]]
"""Objects by kind and key."""

# The controllers create these, but a job may arrive first.
_BUILT_IN_QUEUES: dict[str, Json] = {ROOT_QUEUE: {}, DEFAULT_QUEUE: {}}


class Context:
    def __init__(self, stored: Objects, applied: Objects) -> None:
        self.stored = stored
        self._applied = applied

    def find(self, kind: str, key: str) -> Json | None:
        """The object as it will be after the apply."""
        return self._applied.get(kind, {}).get(key) or self.stored.get(kind, {}).get(key)

    @cached_property
    def queues(self) -> Mapping[str, Json]:
        queues = {**_BUILT_IN_QUEUES, **self.stored.get(QUEUE, {})}
        for name, queue in self._applied.get(QUEUE, {}).items():
            stored = queues.get(name, {})
            # The stored state stands unless the manifest gives one.
            status = stored.get("status", {}) | queue.get("status", {})
            queues[name] = with_mark(queue, stored) | {"status": status}
        return queues

    @cached_property
    def queue_edit(self) -> QueueEdit:
        before = {**_BUILT_IN_QUEUES, **self.stored.get(QUEUE, {})}
        sound = [name for name, queue in self._applied.get(QUEUE, {}).items() if "spec" in queue]
        return QueueEdit(before, self.queues, sound)

    @cached_property
    def child_queues(self) -> Mapping[str, str]:
        """One child of each queue that has any."""
        return {parent_of(queue): name for name, queue in self.queues.items() if name != ROOT_QUEUE}

    @cached_property
    def hypernode_parents(self) -> Mapping[str, Sequence[str]]:
        """As they will be after the apply, also for a member that does not exist yet."""
        parents = defaultdict(list)
        hypernodes = {**self.stored.get(HYPER_NODE, {}), **self._applied.get(HYPER_NODE, {})}
        for name, hypernode in hypernodes.items():
            for child in read_hypernode(hypernode).children:
                parents[child].append(name)
        return dict(parents)

    def check_queue_takes_work(self, name: str, report: Report) -> None:
        if name not in self.queues:
            valid = self.queues.keys() - {ROOT_QUEUE}
            report.refuse("spec.queue", unknown("queue", name, sorted(valid)))
        elif name == ROOT_QUEUE or name in self.child_queues:
            child = self.child_queues.get(name, DEFAULT_QUEUE)
            cause = f"queue {name!r} is the parent of {child!r}, and only a leaf queue takes work"
            report.refuse("spec.queue", cause)
        elif (fault := annotations_of(self.queues[name]).get(INVALID)) is not None:
            report.refuse("spec.queue", f"queue {name!r} is invalid: {fault}")
        elif not is_open(self.queues[name]):
            state = self.queues[name]["status"]["state"]
            report.refuse("spec.queue", f"queue {name!r} is {state}; only an Open one takes work")
        elif above := closed_ancestor(name, self.queues):
            report.refuse("spec.queue", f"queue {name!r} is below {above!r}, which is closed")

    def check_priority_class(self, spec: Json, path: str, report: Report) -> None:
        name = spec.get("priorityClassName")
        if name and name not in SYSTEM_PRIORITIES and not self.find(PRIORITY_CLASS, name):
            report.refuse(f"{path}.priorityClassName", f"PriorityClass {name!r} does not exist")


def differences(old: Any, new: Any, path: str) -> Iterator[str]:
    """The paths at which two values differ. An empty mapping or list is as good as none."""
    if old == new or (old in (None, {}, []) and new in (None, {}, [])):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            step = f".{key}" if key.isalnum() else f"[{key}]"
            yield from differences(old.get(key), new.get(key), path + step)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from differences(before, after, f"{path}[{index}]")
    else:
        yield path
