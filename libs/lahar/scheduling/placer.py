"""Putting pods on their best nodes, inside a transaction."""

from collections.abc import Sequence

import numpy as np

from lahar.scheduling.extension_points import Candidate, Rejection
from lahar.scheduling.policy import Policy
from lahar.scheduling.ranking import INFEASIBLE, MOST_AT_ONCE, Rankings, rounded
from lahar.scheduling.records import Pod
from lahar.scheduling.state import ClusterState
from lahar.scheduling.transaction import Transaction


class Placer:
    def __init__(self, state: ClusterState, policy: Policy) -> None:
        self.rankings = Rankings(state.nodes, policy)
        self._state = state
        self._policy = policy

    def place(self, pods: Sequence[Pod], transaction: Transaction) -> int:
        """Place pods of one shape in order, until one finds no node. Returns how many did."""
        shape = pods[0].shape
        if shape.minds_neighbours or self._others_have_a_say(pods, transaction):
            return self._place_one_by_one(pods, transaction)
        placed = 0
        while placed < len(pods):
            count = min(len(pods) - placed, MOST_AT_ONCE)
            rows = self.rankings.best_rows(shape, count)
            for row in rows:
                transaction.place(pods[placed], row)
                placed += 1
            if len(rows) < count:
                break
        return placed

    def rejections_by_neighbours(self, pod: Pod, transaction: Transaction) -> list[Rejection]:
        state, shape = self._state, pod.shape
        rejections = []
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
        neighbours = self._state.neighbours
        if not neighbours.tallies:
            return False
        return any(each.terms for each in transaction.to_come) or any(map(neighbours.concern, pods))

    def _place_one_by_one(self, pods: Sequence[Pod], transaction: Transaction) -> int:
        for placed, pod in enumerate(pods):
            scores = self.rankings.scores(pod.shape)
            feasible = scores > INFEASIBLE
            for rejection in self.rejections_by_neighbours(pod, transaction):
                feasible &= ~rejection.nodes
            if not feasible.any():
                return placed
            for scorer in self._policy.near_scorers:
                scores = scores + rounded(scorer.score_near(pod, feasible, self._state))
            transaction.place(pod, int(np.where(feasible, scores, INFEASIBLE).argmax()))
        return len(pods)
