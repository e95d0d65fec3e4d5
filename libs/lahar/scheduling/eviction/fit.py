"""Whether a claimant would start, as pods are taken away and put back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

from lahar.api.resources import Amounts, add, total_of
from lahar.scheduling.arrays import Mask
from lahar.scheduling.placer import Placer
from lahar.scheduling.policy import Policy
from lahar.scheduling.quota import Excess, Quota, Shares
from lahar.scheduling.records import Gang, Pod, Seats
from lahar.scheduling.selection import Selection, charge_of, is_confined, least_charge_of
from lahar.scheduling.shapes import Shape
from lahar.scheduling.slots import Slots
from lahar.scheduling.state import ClusterState
from lahar.scheduling.topology.brief import Brief
from lahar.scheduling.trial import Trials


class Fit:
    """Make it before any victim is taken."""

    def __init__(
        self,
        state: ClusterState,
        policy: Policy,
        placer: Placer,
        trials: Trials,
        gang: Gang,
        selection: Selection,
    ) -> None:
        assert gang.queue
        self.selection = selection
        self.asked = least_charge_of(selection, state.nodes)
        self.brief = trials.brief_for(selection) if is_confined(selection) else None
        # Then slots tell exactly whether it fits on the nodes.
        self.is_plain = trials.is_plain(selection) and len(selection) == 1 and not self.brief
        self._state = state
        self._placer = placer
        self._trials = trials
        self._gang = gang
        self._quota = Quota(policy)
        self._used_before = Counter(total_of([gang.queue.allocated, gang.queue.below]))
        self._bounds: list[Slots] = []
        self._by_shape: dict[Shape, Slots] = {}  # For a gang that is confined to domains.

    def slots_for(self, pods: Sequence[Pod], within: Mask | bool = True) -> Slots:
        state, eligible = self._state, self._placer.eligible_for(pods[0].shape) & within
        return Slots.for_pods(pods, eligible, state.nodes, state.neighbours)

    def learn_charge(self) -> None:
        """Once there is room, it is known what the claimant's shares of cards would come to."""
        if any(batch.shape.ask for batch in self.selection) and (seats := self.seats()):
            self.asked = charge_of(seats)

    def excess(self, shares: Shares) -> Excess | None:
        """A queue that is above its share already may swap one gang for another."""
        assert self._gang.queue
        excess = self._quota.excess(self._gang.queue, self.asked, shares, self._used_before)
        return None if excess and excess.may_be_waived else excess

    def seats(self) -> Seats | None:
        """The real trial."""
        return self._trials.seats_for(self._gang, self.selection)

    def start_counting(self) -> None:
        """From here on, tell it of every change with `recount`."""
        self._bounds = [self.slots_for(pods) for pods in self.selection.values()]
        if self.brief:
            self._by_shape = {s: self.slots_for(pods) for s, pods in self.brief.whole.pods.items()}
        for batch in self.selection:
            request = batch.shape.request
            larger = [each for each in self.selection if _covers(each.shape.request, request)]
            if len(larger) > 1:
                eligibility = self._placer.rankings.eligibility
                eligible = reduce(
                    or_, (eligibility(each.shape.constraints).mask for each in larger)
                )
                count = sum(len(self.selection[each]) for each in larger)
                self._bounds.append(Slots(self._state.nodes, request, eligible, count, count))

    def recount(self, pods: Iterable[Pod]) -> None:
        rows = {pod.row for pod in pods}
        for slots in (*self._bounds, *self._by_shape.values()):
            slots.recount(rows)

    def surely_needs(self, absent: Sequence[Pod]) -> bool:
        """Whether counting alone shows that it would not fit beside these."""
        by_row: dict[int, Amounts] = {}
        for pod in absent:
            add(by_row.setdefault(pod.row, {}), pod.shape.request)
        for slots in self._bounds:
            lost = sum(slots.counts.item(row) - slots.count_on(row, n) for row, n in by_row.items())
            if slots.missing + lost > 0:
                return True
        return bool(self.brief and not self._has_a_home(self.brief, by_row))

    def _has_a_home(self, brief: Brief, beside: dict[int, Amounts]) -> bool:
        domains, rooms = brief.domains, {}
        for shape, slots in self._by_shape.items():
            room = rooms[shape] = domains.by_cell(slots.counts)
            for row, amounts in beside.items():
                room[domains.cell_of[row]] -= slots.counts[row] - slots.count_on(row, amounts)
        return bool(brief.homes(rooms).any())


def _covers(larger: Amounts, smaller: Amounts) -> bool:
    return all(larger.get(name, 0) >= amount for name, amount in smaller.items())
