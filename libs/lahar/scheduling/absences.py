"""Imagining that some placed pods are gone."""

from collections.abc import Iterable
from typing import Self

from lahar.api.resources import add
from lahar.scheduling.records import Pod
from lahar.scheduling.state import ClusterState


class Absences:
    """Use it as a context manager. It begins without the pods that are leaving anyway.

    Invariant: no trial is kept inside it, since the room that a trial finds here is not there.
    """

    def __init__(self, state: ClusterState) -> None:
        self.pods: dict[Pod, None] = {}
        self._state = state

    def __enter__(self) -> Self:
        self.take(self._state.leaving)
        return self

    def __exit__(self, *_: object) -> None:
        self.put_back(list(self.pods))

    def take(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self.pods[pod] = None
            self._charge(pod, -1)

    def put_back(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            del self.pods[pod]
            self._charge(pod, 1)

    def _charge(self, pod: Pod, times: int) -> None:
        state, request = self._state, pod.shape.request
        state.nodes.charge(pod.row, request, times, pod.shares)
        add(state.nodes.total_used, request, times)
        state.neighbours.count(pod, pod.row, times)
        if pod.mounts:
            state.volumes.count(pod, pod.row, times)
        if pod.gang.queue:
            state.tree.allocate(pod.gang.queue, request, times)
