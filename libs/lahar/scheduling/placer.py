"""Putting pods on their best nodes, inside a transaction."""

from collections.abc import Iterable, Sequence

import numpy as np

from lahar.api.devices.cards import Shares
from lahar.scheduling.arrays import MAX_SCORE, Floats, Mask
from lahar.scheduling.extension_points import Candidate, Rejection
from lahar.scheduling.lanes import Lane
from lahar.scheduling.policy import Policy
from lahar.scheduling.ranking import INFEASIBLE, MOST_AT_ONCE, Rankings, rounded
from lahar.scheduling.records import Batch, Pod
from lahar.scheduling.shapes import Shape
from lahar.scheduling.state import ClusterState
from lahar.scheduling.transaction import Transaction
from lahar.scheduling.volumes.filters import VolumeFilters


class Placer:
    def __init__(self, state: ClusterState, policy: Policy) -> None:
        self.lane = Lane(state)
        self.rankings = Rankings(state.nodes, policy, self.lane)
        self.volume_filters = VolumeFilters(state, policy)
        self._state = state
        self._policy = policy

    def place(
        self, pods: Sequence[Pod], transaction: Transaction, within: Mask | None = None
    ) -> int:
        """Place pods of one shape in order, until one finds no node. Returns how many did."""
        shape = pods[0].shape
        if shape.minds_neighbours or shape.has_claims or self._others_have_a_say(pods, transaction):
            return self._place_one_by_one(pods, transaction, within)
        placed = 0
        while placed < len(pods):
            count = 1 if shape.ask else min(len(pods) - placed, MOST_AT_ONCE)
            rows = self.rankings.best_rows(shape, count, within)
            if rows and shape.ask:
                transaction.place(pods[placed], rows[0], self.deal(shape, rows[0]))
            elif rows:
                transaction.place_alike(pods[placed : placed + len(rows)], rows)
            placed += len(rows)
            if len(rows) < count:
                break
        return placed

    def eligible_for(self, shape: Shape) -> Mask:
        return self.rankings.eligibility(shape.constraints).mask

    def domain_scores(self, shape: Shape) -> Floats | None:
        asked = (
            each.score_domains(shape, self._state.nodes) for each in self._policy.domain_scorers
        )
        given = [scores for scores in asked if scores is not None]
        return rounded(MAX_SCORE * np.sum(given, axis=0)) if given else None

    def deal(self, shape: Shape, row: int, wished: Shares = ()) -> Shares:
        """Its shares of the cards of a node that has room for it."""
        nodes, cards = self._state.nodes, self._state.nodes.cards
        if not shape.ask:
            return ()
        if wished and cards.honours(row, wished):
            return wished
        code, choosers = cards.codes.item(row), self._policy.hand_choosers
        if choosers and len(hands := cards.hands(shape.ask, code)) > 1:
            return cards.dealt(row, choosers[0].choose_hand(shape, row, hands, nodes))
        return cards.dealt(row, cards.best_hand(shape.ask, cards.deck(code)) or ())

    def may_go(self, pod: Pod, row: int, transaction: Transaction, *, is_plain: bool) -> bool:
        """For a node that the pod is eligible for."""
        nodes = self._state.nodes
        if is_plain:
            return all(
                nodes.used(name).item(row) + amount <= nodes.allocatable(name).item(row)
                for name, amount in pod.shape.request.items()
            )
        return self.rankings.scores(pod.shape)[row] > INFEASIBLE and not any(
            each.nodes[row] for each in self.rejections_for(pod, transaction)
        )

    def pass_over_stuck(self, batch: Batch, count: int) -> None:
        """Send to the back the pods whose volumes leave them no node, till `count` others lead."""
        roomy = self.rankings.scores(batch.shape) > INFEASIBLE
        stuck: list[Pod] = []
        for seen, pod in enumerate(self._policy.in_order(batch) if roomy.any() else ()):
            if seen - len(stuck) == count:
                break
            if not without(roomy, self.volume_filters.reject(pod, {})).any():
                stuck.append(pod)
        for pod in stuck:
            batch.pods.move_to_end(pod.key)

    def most_confined_first(self, pods: Iterable[Pod]) -> list[Pod]:
        """Else a pod that could go anywhere might take the one node of another's volume."""
        exists, out_of_reach = self._state.nodes.exists, self.volume_filters.out_of_reach
        return sorted(pods, key=lambda pod: np.count_nonzero(without(exists, out_of_reach(pod))))

    def rejections_for(self, pod: Pod, transaction: Transaction) -> list[Rejection]:
        """Those that its shape does not tell: by its volumes and its neighbours."""
        state, shape = self._state, pod.shape
        rejections = self.volume_filters.reject(pod, transaction.selection) if pod.mounts else []
        if shape.ports:
            clashes = state.neighbours.port_clashes(shape.ports, state.nodes.size)
            rejections.append(Rejection("host port in use", clashes))
        eligible = self.rankings.eligibility(shape.constraints).mask
        candidate = Candidate(pod, transaction.to_come, eligible)
        for near_filter in self._policy.near_filters:
            rejections += near_filter.reject_near(candidate, state)
        return rejections

    def _others_have_a_say(self, pods: Sequence[Pod], transaction: Transaction) -> bool:
        """Whether a placed pod, or one of the same trial, may have a rule about these."""
        if not self._state.neighbours.tallies:
            return self._policy.concerns(pods[0])
        return any(each.terms for each in transaction.to_come) or any(
            map(self._policy.concerns, pods)
        )

    def _place_one_by_one(
        self, pods: Sequence[Pod], transaction: Transaction, within: Mask | None
    ) -> int:
        for placed, pod in enumerate(pods):
            scores = self.rankings.scores(pod.shape)
            if (offsets := self.rankings.offsets(pod.shape, within)) is not None:
                scores = scores + offsets
            feasible = without(scores > INFEASIBLE, self.rejections_for(pod, transaction))
            if not feasible.any():
                return placed
            for scorer in self._policy.near_scorers:
                scores = scores + rounded(scorer.score_near(pod, feasible, self._state))
            row = int(np.where(feasible, scores, INFEASIBLE).argmax())
            transaction.place(pod, row, self.deal(pod.shape, row))
        return len(pods)


def without(nodes: Mask, rejections: Iterable[Rejection]) -> Mask:
    for rejection in rejections:
        nodes = nodes & ~rejection.nodes
    return nodes
