"""Trial placements that leave no trace unless they are kept."""

from typing import Self

from lahar.scheduling.records import NOBODY, Pod
from lahar.scheduling.selection import Selection, count_by_shape
from lahar.scheduling.state import ClusterState


class Transaction:
    """Use it as a context manager. What has not been kept is rolled back on the way out."""

    def __init__(self, state: ClusterState, selection: Selection) -> None:
        self.selection = selection
        self.to_come = count_by_shape(selection)  # The pods that it has yet to place, by shape.
        self._state = state
        self._gang = next(iter(selection.values()))[0].gang
        self._placements: dict[Pod, int] = {}

    def __enter__(self) -> Self:
        self._gang.tried = self._placements
        return self

    def __exit__(self, *_: object) -> None:
        self._gang.tried = NOBODY
        while self._placements:
            self._charge(*self._placements.popitem(), -1)

    def place(self, pod: Pod, row: int) -> None:
        self._charge(pod, row, 1)
        self._placements[pod] = row
        self.to_come[pod.shape] -= 1

    def end(self, *, keep: bool) -> list[tuple[Pod, int]]:
        """Returns its placements."""
        placements = list(self._placements.items())
        if keep:
            self._placements.clear()
            self._state.confirm(self._gang, placements)
        return placements

    def _charge(self, pod: Pod, row: int, times: int) -> None:
        self._state.nodes.charge(row, pod.shape.request, times)
        self._state.neighbours.count(pod, row, times)
        if pod.mounts:
            self._state.volumes.count(pod, row, times)
