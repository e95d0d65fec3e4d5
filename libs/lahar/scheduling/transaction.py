"""Trial placements that leave no trace unless they are kept."""

from collections.abc import Sequence
from typing import Self

from lahar.api.devices.cards import Shares
from lahar.scheduling.records import NOBODY, Pod, Seats
from lahar.scheduling.selection import Selection, count_by_shape, gang_of
from lahar.scheduling.state import ClusterState


class Transaction:
    """Use it as a context manager. What has not been kept is rolled back on the way out."""

    def __init__(self, state: ClusterState, selection: Selection) -> None:
        self.selection = selection
        self.to_come = count_by_shape(selection)  # The pods that it has yet to place, by shape.
        self.seats: Seats = []
        self._state = state
        self._gang = gang_of(selection)
        self._rows: dict[Pod, int] = {}

    def __enter__(self) -> Self:
        self._gang.tried = self._rows
        return self

    def __exit__(self, *_: object) -> None:
        self.roll_back_to(0)
        self._gang.tried = NOBODY

    def place(self, pod: Pod, row: int, shares: Shares = ()) -> None:
        self._charge(pod, row, shares, 1)
        self.seats.append((pod, row, shares))
        self._rows[pod] = row

    def place_alike(self, pods: Sequence[Pod], rows: list[int]) -> None:
        """As `place` for each, of pods of one shape that have neither cards nor claims."""
        shape, count = pods[0].shape, self._state.neighbours.count
        self.to_come[shape] -= len(pods)
        self._state.nodes.charge_each(rows, shape.request)
        for pod, row in zip(pods, rows, strict=True):
            count(pod, row, 1)
            self.seats.append((pod, row, ()))
            self._rows[pod] = row

    def roll_back_to(self, count: int) -> None:
        """Keep only that many of its first placements."""
        while len(self.seats) > count:
            pod, row, shares = self.seats.pop()
            del self._rows[pod]
            self._charge(pod, row, shares, -1)

    def end(self, *, keep: bool) -> Seats:
        seats = self.seats.copy()
        if keep:
            self.seats.clear()
            self._rows.clear()
            self._state.confirm(self._gang, seats)
        return seats

    def _charge(self, pod: Pod, row: int, shares: Shares, times: int) -> None:
        self.to_come[pod.shape] -= times
        self._state.nodes.charge(row, pod.shape.request, times, shares)
        self._state.neighbours.count(pod, row, times)
        if pod.mounts:
            self._state.volumes.count(pod, row, times)
