"""Choosing a node, and a few more to fall back on, for lone pods."""

from lahar.scheduling.placer import Placer
from lahar.scheduling.policy import Policy
from lahar.scheduling.preconditions import check_entry
from lahar.scheduling.quota import Shares, taken_of
from lahar.scheduling.ranking import MOST_AT_ONCE
from lahar.scheduling.records import Gang, Need, Pod, Queue
from lahar.scheduling.state import ClusterState
from lahar.scheduling.trial import Refusal, Trials
from lahar.scheduling.waits import Wait

_ONE = Need(1)


class Chooser:
    def __init__(
        self, state: ClusterState, policy: Policy, placer: Placer, candidates: int
    ) -> None:
        self._state = state
        self._rankings = placer.rankings
        self._trials = Trials(state, policy, placer)
        self._candidates = candidates

    def is_plain(self, pod: Pod) -> bool:
        """Whether its shape alone decides where it may go."""
        return not (pod.shape.has_claims or self._state.neighbours.concern(pod))

    def choose_run(self, pod: Pod, queue: Queue, count: int) -> tuple[list[int], list[str]]:
        """The rows for some of that many plain pods like this one, and the nodes to fall back on.

        There are none if the first would have to wait. Nothing is charged, so the pods must be
        placed before this is asked again. A pod that is dealt cards has none, and needs a trial.
        """
        is_open = queue.is_open and not queue.fault
        count = min(count, MOST_AT_ONCE) if is_open and not pod.shape.ask else 0
        for limit in self._state.tree.limits(queue):
            for resource, most in limit.amounts.items():
                if amount := pod.shape.request.get(resource):
                    count = min(count, (most - sum(taken_of(limit, queue, resource))) // amount)
        if count < 1:
            return [], []
        rows, others = self._rankings.best_rows_and_next(pod.shape, count, self._candidates - 1)
        return rows, [self._state.nodes.names[row] for row in others]

    def try_alone(self, gang: Gang, *, keep: bool) -> Wait | None:
        """A whole trial, for a pod that is not plain or has to wait. With `keep` it is placed."""
        if wait := check_entry(gang, self._state):
            return wait
        result = self._trials.run(gang, _ONE, Shares.IGNORED, keep=keep)
        return result.wait if isinstance(result, Refusal) else None
