"""The plugin: it counts the pods that arrive, and scores a node by the change in its loss."""

from collections.abc import Sequence

import numpy as np

from lahar.api.changes import Change
from lahar.api.devices.cards import Ask, Hand, with_hand
from lahar.api.kinds import POD
from lahar.api.resources import GPU
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats, Rows
from lahar.scheduling.nodes import NodeColumns, NodeUsage
from lahar.scheduling.plugins.fragmentation.cells import CELLS, room_on
from lahar.scheduling.plugins.fragmentation.forecast import SLOTS
from lahar.scheduling.plugins.fragmentation.mix import COMPANIONS, Kind, Mix, Whole
from lahar.scheduling.plugins.fragmentation.survey import Survey
from lahar.scheduling.records import NO_ROW
from lahar.scheduling.shapes import Shape
from lahar.scheduling.state import ClusterState


class Fragmentation:
    kinds = frozenset({POD})

    def __init__(self, arguments: Arguments) -> None:
        self._weight = arguments.number("fragmentation.weight", 10)
        self._resources = arguments.names("fragmentation.resources") or [GPU]
        self._mix = Mix(arguments.count("fragmentation.half-life", 10_000, most=10**9))
        self._survey = Survey(self._mix, self._resources)
        self._counted: dict[str, str] = {}  # The UIDs of the pods that exist, by key.

    def observe(self, change: Change, state: ClusterState) -> None:
        if not (pod := state.pods.get(change.key)):
            self._counted.pop(change.key, None)
        elif self._counted.get(change.key) != pod.uid and (wish := self._wish_of(pod.shape)):
            if pod.row == NO_ROW and _is_too_large(pod.shape, state.nodes):
                return  # One mistyped request would outweigh the whole mix.
            self._counted[change.key] = pod.uid
            if self._mix.add(Kind(pod.shape.constraints, wish), pod.shape.request):
                self._survey.is_outdated = True
                state.nodes.outdate()

    def score(self, shape: Shape, nodes: NodeUsage) -> Floats:
        survey = self._survey
        survey.catch_up(nodes.columns)
        pools = survey.pools[nodes.rows]
        before = after = survey.outlooks[:, nodes.rows]
        for resource, is_judged in survey.whole.items():
            idle_card = survey.forecast.outlooks.take(SLOTS * pools + CELLS, 1)
            idle_card *= is_judged[nodes.rows]
            left = nodes.allocatable(resource) - nodes.used(resource)
            before = before + idle_card * np.maximum(left + shape.request.get(resource, 0), 0)
            after = after + idle_card * np.maximum(left, 0)
        free = np.array([nodes.allocatable(name) - nodes.used(name) for name in COMPANIONS])
        if not shape.ask:
            return self._gains(shape, pools, before, after, free)
        ways, changes = self._seatings(shape.ask, pools, nodes)
        best = np.full(len(pools), -np.inf)
        if len(ways):
            before, after = before.take(ways, 1), after.take(ways, 1) + changes
            np.maximum.at(
                best, ways, self._gains(shape, pools[ways], before, after, free.take(ways, 1))
            )
        best[best == -np.inf] = 0  # Whether it fits is for the dealer to say.
        return best

    def choose_hand(
        self, shape: Shape, row: int, hands: Sequence[Hand], nodes: NodeColumns
    ) -> Hand:
        survey, deck = self._survey, nodes.cards.deck(nodes.cards.codes.item(row))
        survey.catch_up(nodes)
        pool = survey.pools.item(row)
        rooms = np.array([[room_on(*each) for each in with_hand(deck, hand)] for hand in hands])
        free = np.array(
            [[nodes.allocatable(name)[row] - nodes.used(name)[row]] for name in COMPANIONS]
        )
        losses = survey.forecast.loss(
            np.array([pool]), survey.outlook_of(rooms + SLOTS * pool), free - _companions_of(shape)
        )
        return hands[int(losses.round(9).argmin())]

    def _wish_of(self, shape: Shape) -> Ask | Whole | None:
        whole = (Whole(name, n) for name in self._resources if (n := shape.request.get(name)))
        return shape.ask or next(whole, None)

    def _gains(
        self, shape: Shape, pools: Rows, before: Floats, after: Floats, free: Floats
    ) -> Floats:
        """`free` is what the pod leaves."""
        losses = self._survey.forecast.loss(
            np.concatenate([pools, pools]),
            np.concatenate([before, after], axis=1),
            np.concatenate([free + _companions_of(shape), free], axis=1),
        )
        return (losses[: len(pools)] - losses[len(pools) :]) * (MAX_SCORE * self._weight)

    def _seatings(self, ask: Ask, pools: Rows, nodes: NodeUsage) -> tuple[Rows, Floats]:
        """For each way to seat the pod: its node's place, and what it adds to the node's outlook.

        A share of one card is tried on every card, and one of several on the fullest that it fits.
        """
        survey = self._survey
        bites = survey.bites(ask, nodes.columns)
        cells, slots = bites[:, 1].take(pools), survey.slots[nodes.rows]
        fits = slots >= (SLOTS * pools + cells)[:, None]
        if is_single := max(bites[:, 0].tolist(), default=0) <= 1:
            fits[:, 1:] &= slots[:, 1:] != slots[:, :-1]
        else:
            fits &= fits.cumsum(axis=1) <= bites[pools, :1]
        ways, outlooks, taken = fits.nonzero()[0], survey.forecast.outlooks, slots[fits]
        changes = outlooks.take(taken - cells[ways], 1) - outlooks.take(taken, 1)
        if is_single or not len(ways):
            return ways, changes
        ways, starts = np.unique(ways, return_index=True)
        return ways, np.add.reduceat(changes, starts, axis=1)


def _is_too_large(shape: Shape, nodes: NodeColumns) -> bool:
    most = ((name, nodes.allocatable(name).max(initial=0)) for name in COMPANIONS)
    return any(shape.request.get(name, 0) > amount for name, amount in most)


def _companions_of(shape: Shape) -> Floats:
    return np.array([[shape.request.get(name, 0)] for name in COMPANIONS], np.float64)
