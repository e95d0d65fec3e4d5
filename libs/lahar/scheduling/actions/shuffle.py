"""shuffle: evict the pods that a plugin finds misplaced, as far as the protections allow."""

from lahar.api.resources import Amounts
from lahar.scheduling.absences import Absences
from lahar.scheduling.config import SHUFFLE
from lahar.scheduling.cycle import Cycle
from lahar.scheduling.eviction.rights import Ground
from lahar.scheduling.eviction.victims import Victims
from lahar.scheduling.records import Gang, Pod, Standing


class _Misplaced:
    """A guarantee is no ground to stay: its queue still has the room, on other nodes."""

    def ground_against(self, pod: Pod, request: Amounts) -> Ground | None:
        return Ground.MISPLACED if pod.gang.queue else None

    def action_for(self, ground: Ground) -> str:
        return SHUFFLE


def shuffle(cycle: Cycle) -> None:
    state, policy = cycle.state, cycle.policy
    if not state.replicas.owns(SHUFFLE):
        return
    named = dict(each for plugin in policy.shufflers for each in plugin.misplaced(state, cycle.now))
    if not named:
        return
    by_gang: dict[Gang, dict[Pod, str]] = {}
    with Absences(state) as absences:
        victims = Victims(state, policy, absences, _Misplaced())
        for pod, cause in named.items():
            is_there = pod.standing is Standing.PLACED and not victims.has(pod)
            if is_there and (unit := victims.take(pod, may_be_whole=True)):
                with_it = f"its gang cannot run without {pod.key}, which is evicted: {cause}"
                causes = by_gang.setdefault(pod.gang, {})
                causes |= {each: named.get(each, with_it) for each in unit.pods}
    for causes in by_gang.values():
        cycle.evict(causes)
