"""Trial placements that leave no trace unless they are committed."""

from typing import Self

from lahar.scheduling.records import Gang, Pod
from lahar.scheduling.selection import Selection, count_by_shape
from lahar.scheduling.state import ClusterState


class Transaction:
    """Use it as a context manager. What has not been committed is rolled back on the way out."""

    def __init__(self, state: ClusterState, selection: Selection) -> None:
        self.selection = selection
        self.to_come = count_by_shape(selection)  # The pods that it has yet to place, by shape.
        self._state = state
        self._placements: list[tuple[Pod, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._placements:
            self._charge(*self._placements.pop(), -1)

    def place(self, pod: Pod, row: int) -> None:
        self._charge(pod, row, 1)
        self._placements.append((pod, row))
        self.to_come[pod.shape] -= 1

    def commit(self, gang: Gang) -> list[tuple[Pod, int]]:
        placements, self._placements = self._placements, []
        self._state.confirm(gang, placements)
        return placements

    def _charge(self, pod: Pod, row: int, times: int) -> None:
        self._state.nodes.charge(row, pod.shape.request, times)
        self._state.neighbours.count(pod, row, times)
        if pod.mounts:
            self._state.volumes.count(pod, row, times)
