"""usage: keeps pods off nodes that are measured to be busy, and prefers those that are idle."""

import numpy as np

from lahar.api.changes import Change
from lahar.api.resources import PODS
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats, Mask, Rows
from lahar.scheduling.extension_points import Rejection
from lahar.scheduling.nodes import NodeColumns, NodeUsage
from lahar.scheduling.plugins.load import NODE_LOAD, Load
from lahar.scheduling.shapes import Shape
from lahar.scheduling.state import ClusterState

_PERIOD = 600.0


class Usage:
    """A node with no fresh sample passes, and scores nothing.

    It is no NodeFilter, since a gang that one of those keeps out is said never to fit.
    """

    for_batch_only = True
    kinds = frozenset({NODE_LOAD})
    load_period = _PERIOD

    def __init__(self, arguments: Arguments) -> None:
        weights = np.array([arguments.number(f"{name}.weight", 1) for name in ("cpu", "memory")])
        best = MAX_SCORE * arguments.number("usage.weight", 5)
        self._points = best * weights / (weights.sum() or 1)
        thresholds = arguments.section("thresholds")
        cpu, memory = (thresholds.number(name, 80, most=100) for name in ("cpu", "mem"))
        self._thresholds = np.array([cpu, memory])
        self._cause = f"measured to use over {cpu:g}% of its cpu or {memory:g}% of its memory"
        self._load = Load(_PERIOD)
        self._nodes: NodeColumns | None = None

    def observe(self, change: Change, state: ClusterState) -> None:
        were_busy = self._busy(state.nodes)
        if self._load.take(change):
            self._announce(were_busy, state)

    def tick(self, state: ClusterState, now: float) -> float | None:
        if self._load.is_stale(now):
            were_busy = self._busy(state.nodes)
            self._load.forget()
            self._announce(were_busy, state)
        return self._load.stale_at

    def reject_used(self, shape: Shape, nodes: NodeUsage) -> Rejection:
        if self._nodes is None:
            return Rejection(self._cause, np.zeros(len(nodes.allocatable(PODS)), bool))
        return Rejection(self._cause, self._busy(self._nodes, nodes.rows))

    def prefer(self, shape: Shape, nodes: NodeColumns) -> Floats:
        scores: Floats = np.nan_to_num((1 - self._load.table(nodes) / 100) @ self._points)
        return scores

    def _busy(self, nodes: NodeColumns, rows: Rows | slice = slice(None)) -> Mask:
        busy: Mask = np.logical_or.reduce(self._load.table(nodes)[rows] > self._thresholds, axis=1)
        return busy

    def _announce(self, were_busy: Mask, state: ClusterState) -> None:
        """Scores move with every sample, but only a node that has calmed down helps a waiter."""
        self._nodes = state.nodes
        if (were_busy & ~self._busy(state.nodes)).any():
            state.reconsider_nodes()
        else:
            state.nodes.outdate()
