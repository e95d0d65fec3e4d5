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
from lahar.scheduling.topology.layout import Layout, Part

_MEMBERS = (Standing.PLACED, Standing.SUCCEEDED, Standing.FAILED)


class Grounds(Protocol):
    def ground_against(self, pod: Pod, request: Amounts) -> Ground | None: ...

    def action_for(self, ground: Ground) -> str: ...


class Unit(NamedTuple):
    """Pods that go together: one that can be spared, or all that is left of a part or a gang."""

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
        self._parts_taken: Counter[Part] = Counter()  # How many spare pods of each.
        self._spent: Counter[str] = Counter()

    def has(self, pod: Pod) -> bool:
        return pod in self._absences.pods

    def take(self, pod: Pod, *, may_be_whole: bool) -> Unit | None:
        """Take the pod alone if it can be spared; else its part, if that can; else its gang."""
        gang = pod.gang
        pods = self._spare_with(pod)
        is_whole = not pods
        if is_whole and not may_be_whole:
            return None
        if is_whole and not gang.is_lone and gang.counts[Standing.PLACED] > 1:
            if self._spares_gangs:
                return None
            others = (each for each in gang.having(Standing.PLACED) if each is not pod)
            together = (pod, *(each for each in others if not self.has(each)))
            request = total_of(each.shape.request for each in together)
        elif len(pods) > 1:
            together, request = pods, total_of(each.shape.request for each in pods)
        else:
            together, request = (pod,), pod.shape.request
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
        of_whole: dict[Gang | Part | None, list[Unit]] = {}
        for pod, unit in reversed(self.units.items()):
            if not unit.is_whole and (bundle := of_whole.get(pod.gang) or of_whole.get(pod.part)):
                bundle.append(unit)
                continue
            bundles.append([unit])
            if unit.is_whole:
                of_whole[pod.gang] = bundles[-1]
            elif pod.part and len(unit.pods) > 1:
                of_whole[pod.part] = bundles[-1]
        return bundles

    def _count(self, unit: Unit, times: int) -> None:
        for name in unit.budgets:
            self._spent[name] += times
        for pod in () if unit.is_whole else unit.pods:
            self._spares_taken.setdefault(pod.gang, Counter())[pod.role] += times
            if pod.part:
                self._parts_taken[pod.part] += times

    def _spare_with(self, pod: Pod) -> tuple[Pod, ...]:
        """It and those that cannot run without it, if its gang can spare them all."""
        gang, part = pod.gang, pod.part
        if gang.is_lone or not gang.group or not self._minds_gangs:
            return () if gang.is_lone else (pod,)
        if gang.members <= gang.group.min_member:
            return ()
        pods: tuple[Pod, ...] = (pod,)
        if part and gang.layout and self._left_in(part) <= part.rule.size:
            if not self._can_do_without(part, gang.layout):
                return ()
            pods += tuple([each for each in part.placed if each is not pod and not self.has(each)])
        taken = Counter(self._spares_taken.get(gang, ()))
        taken.update(each.role for each in pods)
        is_spare = gang.members - taken.total() >= gang.group.min_member and all(
            sum(gang.role_counts[each.role][standing] for standing in _MEMBERS) - taken[each.role]
            >= gang.group.role_minimums.get(each.role, 0)
            for each in pods
        )
        return pods if is_spare else ()

    def _left_in(self, part: Part) -> int:
        return part.members - self._parts_taken[part]

    def _can_do_without(self, part: Part, layout: Layout) -> bool:
        layout.settle()
        rule, intact = part.rule, layout.tallies[part.key[0]].intact
        lost = sum(each in intact and self._left_in(each) < rule.size for each in self._parts_taken)
        return part not in intact or len(intact) - lost > rule.minimum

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
