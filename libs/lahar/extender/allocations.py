"""Telling the extender of pods that get room, and of those that give it up."""

from lahar.api.changes import Change
from lahar.api.objects import Json
from lahar.extender.answers import Receipt
from lahar.extender.client import Client
from lahar.extender.objects import Objects, TaskStatus
from lahar.extender.settings import Hook, Settings
from lahar.scheduling.records import NO_ROW, Pod
from lahar.scheduling.state import ClusterState


class Allocations:
    """Only what was committed is told, by the replica that decides for the pod."""

    def __init__(self, settings: Settings, client: Client, objects: Objects) -> None:
        self._hooks = settings.urls.keys() & {Hook.ALLOCATE, Hook.DEALLOCATE}
        self._client = client
        self._objects = objects
        self._waiting: dict[str, str] = {}  # UIDs, by key.
        self._placed: dict[str, tuple[Pod, Json]] = {}

    def observe(self, change: Change, pod: Pod | None, state: ClusterState) -> None:
        """`pod` is None for one that is gone, or none of the extender's business."""
        if not self._hooks:
            return
        was_waiting = self._waiting.pop(change.key, None) == (pod and pod.uid)
        has_room = pod is not None and pod.row != NO_ROW
        if placed := self._placed.pop(change.key, None):
            before, task = placed
            if not (pod and has_room and pod.uid == before.uid):
                self._tell(Hook.DEALLOCATE, before, task | {"Status": TaskStatus.RELEASING}, state)
        if pod and has_room:
            task = self._objects.task(pod, state, TaskStatus.ALLOCATED)
            self._placed[change.key] = pod, task
            if was_waiting:
                self._tell(Hook.ALLOCATE, pod, task, state)
        elif pod:
            self._waiting[change.key] = pod.uid

    def _tell(self, hook: Hook, pod: Pod, task: Json, state: ClusterState) -> None:
        if hook in self._hooks and state.owns(pod.gang):
            self._client.ask(hook, Receipt, {"task": task})
