"""What the actions of one cycle share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.api.plans import Eviction, Placement, Plan
from lahar.scheduling.agenda import Agenda
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Gang, Pod
from lahar.scheduling.state import ClusterState
from lahar.scheduling.trial import Trials
from lahar.scheduling.turns import Turns

# An action stops after this many pods or refusals, so that a long queue is committed as it goes,
# and new work is seen. The next cycle carries on from there.
_EFFORT_PER_ACTION = 1024


class Proposal(NamedTuple):
    """A plan, and its gang's health before it, to go back to if it is refused."""

    plan: Plan
    gang: Gang
    whole_at: int
    broken_since: float | None


@dataclass(slots=True)
class Cycle:
    state: ClusterState
    policy: Policy
    agenda: Agenda
    trials: Trials
    now: float
    plan_ids: Iterator[str]
    proposals: list[Proposal] = field(default_factory=list)
    _effort: int = 0

    def gangs_from(self, turns: Turns) -> Iterator[Gang]:
        if not turns:
            return
        self._effort = 0
        for gang in turns.take():
            yield gang
            self.agenda.end_turn(gang, self.now)
            self._effort += 1
            if self._effort >= _EFFORT_PER_ACTION:
                return

    def propose(
        self,
        gang: Gang,
        placements: Sequence[tuple[Pod, int]] = (),
        evictions: Sequence[Eviction] = (),
    ) -> None:
        assert gang.queue
        names = self.state.nodes.names
        plan = Plan(next(self.plan_ids), gang.queue.name, evictions=evictions)
        plan.placements = [Placement(pod.key, pod.uid, names[row]) for pod, row in placements]
        if group := gang.group:
            plan.group, plan.group_uid, plan.group_generation = (
                gang.key,
                group.uid,
                group.generation,
            )
        self.proposals.append(Proposal(plan, gang, gang.whole_at, gang.broken_since))
        self._effort += len(placements)
