"""Which of the other replicas' waiting gangs are owed a share, told with no trial."""

import math

from lahar.scheduling.preconditions import check_capability, check_entry
from lahar.scheduling.ranking import Rankings
from lahar.scheduling.records import Gang
from lahar.scheduling.state import ClusterState
from lahar.scheduling.status import recorded_wait
from lahar.scheduling.waits import Reason

# How long a gang's own replica is given to say whether it fits now that the nodes have changed.
_BENEFIT_OF_THE_DOUBT = 1.0


class ForeignGangs:
    def __init__(self, state: ClusterState, rankings: Rankings) -> None:
        self._state = state
        self._rankings = rankings
        self._depending_on_nodes: dict[Gang, None] = {}
        self._doubt_until = 0.0

    def note_new_nodes(self, now: float) -> None:
        self._doubt_until = now + _BENEFIT_OF_THE_DOUBT
        self._state.unsorted_gangs |= self._depending_on_nodes

    def discard(self, gang: Gang) -> None:
        self._depending_on_nodes.pop(gang, None)

    def claims_until(self, gang: Gang) -> float:
        """Until when its waiting pods count as its queue's demand, if nothing changes."""
        state = self._state
        if not (gang.batches and gang.queue) or check_entry(gang, state):
            return 0.0
        if not gang.group:
            # A lone pod has no status to go by.
            self._depending_on_nodes[gang] = None
            ((_, shape),) = gang.batches
            slots = state.nodes.room_for(shape, 1, if_empty=True)
            has_node = (slots * self._rankings.eligibility(shape.constraints).mask).any()
            return math.inf if has_node and not check_capability(gang.queue, shape.request) else 0.0
        if not (wait := recorded_wait(gang)) or not wait.stalled:
            return math.inf
        if wait.reason != Reason.DOES_NOT_FIT_CLUSTER:
            return 0.0
        self._depending_on_nodes[gang] = None
        return self._doubt_until
