"""A set of victims, which only ever grows by pods that no protection covers."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

from lahar.api.resources import Amounts, total_of
from lahar.scheduling.absences import Absences
from lahar.scheduling.eviction.rights import Ground
from lahar.scheduling.extension_points import Budget, Rule
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Gang, Pod, Standing
from lahar.scheduling.state import ClusterState

_MEMBERS = (Standing.PLACED, Standing.SUCCEEDED, Standing.FAILED)


class Grounds(Protocol):
    def ground_against(self, pod: Pod, request: Amounts) -> Ground | None: ...

    def action_for(self, ground: Ground) -> str: ...


class Unit(NamedTuple):
    """Pods that go together: one that its gang can spare, or all that is left of a gang."""

    pods: tuple[Pod, ...]
    ground: Ground
    is_whole: bool
    budgets: tuple[str, ...] = ()  # One name for each eviction that a budget must allow.


class Victims:
    """They are absent from the state while they are in it."""

    def __init__(
        self,
        state: ClusterState,
        policy: Policy,
        absences: Absences,
        grounds: Grounds,
        spared: Collection[Pod] = (),
        *,
        spares_gangs: bool = False,
    ) -> None:
        self.units: dict[Pod, Unit] = {}  # By their first pods, in the order of their taking.
        self.protected_until = math.inf  # When the first pod that was passed over may be evicted.
        self._state = state
        self._policy = policy
        self._absences = absences
        self._grounds = grounds
        self._spared = spared
        self._spares_gangs = spares_gangs
        self._minds_gangs = Rule.GANG not in policy.unenforced
        self._spares_taken: dict[Gang, Counter[str]] = {}  # By role.
        self._spent: Counter[str] = Counter()

    def has(self, pod: Pod) -> bool:
        return pod in self._absences.pods

    def take(self, pod: Pod, *, may_be_whole: bool) -> Unit | None:
        """Take the pod alone if its gang can spare it, and else its whole gang."""
        gang, pods = pod.gang, (pod,)
        is_whole = not self._is_spare(pod)
        if is_whole and not may_be_whole:
            return None
        if is_whole and not gang.is_lone and gang.counts[Standing.PLACED] > 1:
            if self._spares_gangs:
                return None
            others = (each for each in gang.having(Standing.PLACED) if each is not pod)
            together = (pod, *(each for each in others if not self.has(each)))
            request = total_of(each.shape.request for each in together)
        else:
            together, request = pods, pod.shape.request
        if not (ground := self._grounds.ground_against(pod, request)):
            return None
        if (budgets := self._budgets_for(together, self._grounds.action_for(ground))) is None:
            return None
        self.add(unit := Unit(together, ground, is_whole, budgets))
        return unit

    def add(self, unit: Unit) -> None:
        """Unchecked, so only for a unit that was dropped a moment ago."""
        self.units[unit.pods[0]] = unit
        self._absences.take(unit.pods)
        self._count(unit, 1)

    def drop(self, unit: Unit) -> None:
        del self.units[unit.pods[0]]
        self._absences.put_back(unit.pods)
        self._count(unit, -1)

    def drop_where(self, is_dropped: Callable[[list[Unit]], bool]) -> list[Unit]:
        dropped = [unit for bundle in self.bundles() if is_dropped(bundle) for unit in bundle]
        for unit in dropped:
            self.drop(unit)
        return dropped

    def bundles(self) -> list[list[Unit]]:
        """What can be spared by itself, the last taken first. A whole gang's spares go with it."""
        bundles: list[list[Unit]] = []
        of_whole: dict[Gang, list[Unit]] = {}
        for pod, unit in reversed(self.units.items()):
            if not unit.is_whole and pod.gang in of_whole:
                of_whole[pod.gang].append(unit)
                continue
            bundles.append([unit])
            if unit.is_whole:
                of_whole[pod.gang] = bundles[-1]
        return bundles

    def _count(self, unit: Unit, times: int) -> None:
        for name in unit.budgets:
            self._spent[name] += times
        if not unit.is_whole:
            (pod,) = unit.pods
            self._spares_taken.setdefault(pod.gang, Counter())[pod.role] += times

    def _is_spare(self, pod: Pod) -> bool:
        gang = pod.gang
        if gang.is_lone or not gang.group or not self._minds_gangs:
            return not gang.is_lone
        if gang.members <= gang.group.min_member:
            return False
        taken = self._spares_taken.get(gang) or Counter()
        in_role = sum(gang.role_counts[pod.role][each] for each in _MEMBERS) - taken[pod.role]
        is_above_minimum = gang.members - taken.total() > gang.group.min_member
        return is_above_minimum and in_role > gang.group.role_minimums.get(pod.role, 0)

    def _budgets_for(self, pods: tuple[Pod, ...], action: str) -> tuple[str, ...] | None:
        """None if any protection covers any of them."""
        protections = self._policy.protections[action]
        spent: list[Budget] = []
        for pod in pods:
            if not (pod.is_preemptable and pod.gang.is_preemptable) or pod in self._spared:
                return None
            for veto in protections.vetoes:
                if (until := veto.spared_until(pod)) > self._state.now:
                    self.protected_until = min(self.protected_until, until)
                    return None
            for keeper in protections.budgets:
                spent += keeper.budgets_of(pod, self._state)
        if spent and any(
            self._spent[name] + count > allowed for (name, allowed), count in Counter(spent).items()
        ):
            return None
        return tuple([name for name, _ in spent])
