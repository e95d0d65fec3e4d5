"""Seats on the nodes that should be clear soonest, by resources alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lahar.api.devices.cards import Share, Shares
from lahar.scheduling.arrays import Floats, Mask, Rows
from lahar.scheduling.placer import Placer
from lahar.scheduling.records import Pod
from lahar.scheduling.shapes import Shape
from lahar.scheduling.slots import Runs, Slots
from lahar.scheduling.state import ClusterState
from lahar.scheduling.tenants import Tenants
from lahar.scheduling.topology.arranger import Site
from lahar.scheduling.topology.prospects import Steps
from lahar.scheduling.transaction import Transaction


class Marks(NamedTuple):
    is_present: Mask  # Of the tenants,
    is_stubborn: Mask  # as is this.
    is_new: Mask  # Of the nodes: it is not held already.


class SoonestSite(Site):
    """It seats pods on top of those that must end first."""

    is_free = False

    def __init__(
        self, placer: Placer, transaction: Transaction, state: ClusterState, marks: Marks
    ) -> None:
        super().__init__(placer, transaction)
        self._state = state
        self._marks = marks

    def steps_for(self, pods: Sequence[Pod]) -> Steps:
        return self._steps(self._slots_for(pods, None).as_if_all_missing())

    def fill(self, pods: Sequence[Pod], within: Mask | None) -> int:
        """The free room that fits most tightly goes first."""
        slots = self._slots_for(pods, within)
        free = np.flatnonzero(slots.counts)
        free = free[np.lexsort((slots.counts[free], self._marks.is_new[free]))]
        rows = _repeated(free, slots.counts[free], slots.wanted)
        if slots.missing > 0:
            steps = self._steps(slots)
            rows += _repeated(steps.rows, steps.gains, slots.missing)
        if len(rows) < len(pods):
            return 0
        for pod, row in zip(pods, rows, strict=True):
            self.transaction.place(pod, row, self._shares_on(row, pod.shape))
        return len(pods)

    def _slots_for(self, pods: Sequence[Pod], within: Mask | None) -> Slots:
        state, eligible = self._state, self.placer.eligible_for(pods[0].shape)
        usable = eligible if within is None else eligible & within
        return Slots.for_pods(pods, usable, state.nodes, state.neighbours)

    def _steps(self, slots: Slots) -> Steps:
        tenants, (is_present, is_stubborn, is_new) = self._state.tenants(), self._marks
        runs = in_order_of_ending(tenants, slots.short_of(tenants) & is_present, is_stubborn)
        at, counts, gains = runs.steps(slots)
        ends, levels = tenants.ends[runs.order], is_stubborn[runs.order].astype(float)
        keys = (is_new[runs.rows], ends, runs.summed(ends == np.inf), levels)
        best = np.lexsort([key[at] for key in keys])
        untimed, known_ends = runs.by_step(ends == np.inf, at), np.where(ends == np.inf, 0, ends)
        columns = counts, gains, levels[at], untimed, known_ends[at]
        return Steps(runs.rows[at[best]], *(column[best] for column in columns))

    def _shares_on(self, row: int, shape: Shape) -> Shares:
        if not shape.ask:
            return ()
        cards, tenants, marks = self._state.nodes.cards, self._state.tenants(), self._marks
        there = marks.is_present & tenants.has_cards & (tenants.row == row)
        gone: list[Share] = []
        for pod in tenants.pods_at(in_order_of_ending(tenants, there, marks.is_stubborn).order):
            if shares := cards.deal(shape.ask, row, gone):
                return shares
            gone += pod.shares
        return cards.deal(shape.ask, row, gone)


def in_order_of_ending(tenants: Tenants, among: Mask, is_stubborn: Mask) -> Runs:
    slots = np.flatnonzero(among & ~tenants.is_permanent)
    order = np.lexsort((tenants.ends[slots], 2 * tenants.row[slots] + is_stubborn[slots]))
    return Runs(tenants, slots[order])


def _repeated(rows: Rows, times: Floats, most: int) -> list[int]:
    repeated: list[int] = np.repeat(rows[:most], times[:most].astype(np.intp))[:most].tolist()
    return repeated
