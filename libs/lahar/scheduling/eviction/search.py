"""The one victim search: take the cheapest until the claimant would start, then spare all it can.

Arrays only suggest victims. A trial with the real predicates has the last word.
"""

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import NamedTuple

from lahar.scheduling.absences import Absences
from lahar.scheduling.arrays import Mask
from lahar.scheduling.eviction.clearing import ClearedSite, Clearer
from lahar.scheduling.eviction.fit import Fit
from lahar.scheduling.eviction.rights import Ground, Rights
from lahar.scheduling.eviction.victims import Unit, Victims
from lahar.scheduling.placer import Placer
from lahar.scheduling.quota import Excess, Shares
from lahar.scheduling.records import Pod, Seats
from lahar.scheduling.topology.arranger import Arranger
from lahar.scheduling.transaction import Transaction
from lahar.scheduling.trial import Trials


class Solution(NamedTuple):
    seats: Seats
    victims: list[Unit]


class Search:
    """It runs once, inside `absences`, and leaves its victims absent."""

    def __init__(
        self,
        rights: Rights,
        fit: Fit,
        placer: Placer,
        trials: Trials,
        absences: Absences,
        spared: Collection[Pod],
    ) -> None:
        self._state = state = rights.state
        self._rights = rights
        self._fit = fit
        self._placer = placer
        self._trials = trials
        self.victims = Victims(
            state, rights.policy, absences, rights, spared, spares_gangs=rights.spares_gangs
        )
        self._clearer = Clearer(rights, self.victims)
        is_broken = rights.claimant.broken_since is not None
        self._shares = Shares.IGNORED if rights.bid or is_broken else Shares.KEPT

    def run(self) -> Solution | None:
        if not (self._earn_entitlement() and self._gather()):
            return None
        self._fit.learn_charge()
        if not self._clear_quota():
            return None
        self._reprieve()
        self._fit.learn_charge()
        if not self._is_within_rights() or not (seats := self._fit.seats()):
            return None
        return Solution(seats, list(self.victims.units.values()))

    def _earn_entitlement(self) -> bool:
        """A queue may have to preempt its own work before it is owed anything."""
        rights = self._rights
        if not rights.bid or rights.is_entitled():
            return True
        own = self._state.tenants().in_tree_of(rights.claimant.queue)
        if not self._take_until(rights.is_entitled, own, lambda: True):
            return False
        # Only now can it be told who has borrowed from it.
        self._clearer.reprice()
        return True

    def _gather(self) -> bool:
        has_room = self._clear_nodes()
        if self._fit.is_plain or not has_room or self._fit.seats():
            return has_room
        # Something but resources is in the way, and any pod anywhere might be the cause.
        if not (seats := self._seats_without_all(spares_only=True) or self._seats_without_all()):
            return False
        rows = {row for _, row, _ in seats}
        elsewhere = self.victims.drop_where(
            lambda bundle: not any(pod.row in rows for pod in _pods_of(bundle))
        )
        if not self._fit.seats():
            for unit in reversed(elsewhere):
                self.victims.add(unit)
        return True

    def _seats_without_all(self, *, spares_only: bool = False) -> Seats | None:
        victims, before = self.victims, len(self.victims.units)
        for pod in self._clearer.prices.in_order(True, spares_only=spares_only):
            if not victims.has(pod):
                victims.take(pod, may_be_whole=not spares_only)
        return self._fit.seats() if len(victims.units) > before else None

    def _clear_nodes(self) -> bool:
        """By resources alone. Each batch takes its room before the next looks for some."""
        fit, selection = self._fit, self._fit.selection
        order = self._trials.largest_first(selection)
        with Transaction(self._state, selection) as transaction:
            if fit.brief:
                site = ClearedSite(self._placer, transaction, fit, self._clearer)
                arranger = Arranger(fit.brief, self._state, site)
                return arranger.run() or (
                    arranger.has_tried and not self._trials.is_plain(selection)
                )
            for batch in order:
                if not self._clearer.clear(fit.slots_for(selection[batch])):
                    # An earlier batch may have taken the wrong room, which a real trial can mend.
                    return batch is not order[0]
                if batch is not order[-1]:
                    self._placer.place(selection[batch], transaction)
        return True

    def _clear_quota(self) -> bool:
        while first := self._fit.excess(self._shares):
            if not self._clear(first):
                return False
        return True

    def _clear(self, first: Excess) -> bool:
        left: Excess | None = first

        def is_same(excess: Excess | None) -> bool:
            return bool(excess and _bound_of(excess) == _bound_of(first))

        def has_helped() -> bool:
            nonlocal left
            before, left = left, self._fit.excess(self._shares)
            return not is_same(left) or bool(left and before and left.amount < before.amount)

        among = self._state.tenants().request(first.resource) > 0
        if first.limit.held is None:
            among &= self._state.tenants().in_tree_of(first.limit.of or self._rights.claimant.queue)
        return self._take_until(lambda: not is_same(left), among, has_helped)

    def _take_until(
        self, is_enough: Callable[[], bool], among: Mask | bool, has_helped: Callable[[], bool]
    ) -> bool:
        victims = self.victims
        for spares_only in (True, False):
            for pod in (
                () if is_enough() else self._clearer.prices.in_order(among, spares_only=spares_only)
            ):
                unit = None if victims.has(pod) else victims.take(pod, may_be_whole=not spares_only)
                if unit and not has_helped():
                    victims.drop(unit)
                elif unit and is_enough():
                    return True
        return is_enough()

    def _reprieve(self) -> None:
        """The dearest first. Afterwards no victim can stay, wherever the claimant were put."""
        self._fit.start_counting()
        needed: set[Hashable] = set()
        for bundle in self.victims.bundles():
            likeness = self._likeness(bundle)
            if likeness not in needed and self._spare(bundle):
                continue
            needed.add(likeness)
            gang = bundle[0].pods[0].gang
            if bundle[0].is_whole and gang.group and gang.members > gang.group.min_member:
                self._spare_its_minimum(bundle)

    def _likeness(self, bundle: list[Unit]) -> Hashable:
        """If one lone victim is needed, so is its like on the same node."""
        pod, *others = _pods_of(bundle)
        neighbours = self._state.neighbours
        has_ties = neighbours.matched_by(pod) or neighbours.is_pinned(pod)
        is_special = others or pod.mounts or pod.shares or has_ties
        return pod if is_special else (pod.row, pod.shape, pod.gang.queue, bundle[0].ground)

    def _spare(self, bundle: list[Unit]) -> bool:
        fit, pods = self._fit, _pods_of(bundle)
        if fit.surely_needs(pods):
            return False
        for unit in bundle:
            self.victims.drop(unit)
        if self._is_within_rights() and (fit.is_plain or fit.seats()):
            fit.recount(pods)
            return True
        for unit in reversed(bundle):
            self.victims.add(unit)
        return False

    def _spare_its_minimum(self, bundle: list[Unit]) -> None:
        """Of a gang that was taken whole, try to take only the pods that matter."""
        victims, pods = self.victims, _pods_of(bundle)
        for unit in bundle:
            victims.drop(unit)
        singles = [Unit((pod,), bundle[0].ground, is_whole=True) for pod in pods]
        for unit in singles:
            victims.add(unit)
        needed = [unit for unit in singles if not self._spare([unit])]
        for unit in needed:
            victims.drop(unit)
        left = (unit.pods[0] for unit in needed if not victims.has(unit.pods[0]))
        spares = [victims.take(pod, may_be_whole=False) for pod in left]
        if not all(spares):
            for spare in filter(None, spares):
                victims.drop(spare)
            for unit in reversed(bundle):
                victims.add(unit)
        self._fit.recount(pods)

    def _is_within_rights(self) -> bool:
        return not self._fit.excess(self._shares) and (
            not self._rights.bid
            or self._rights.is_entitled()
            or not any(unit.ground is Ground.SHARE for unit in self.victims.units.values())
        )


def _pods_of(units: Iterable[Unit]) -> list[Pod]:
    return [pod for unit in units for pod in unit.pods]


def _bound_of(excess: Excess) -> Hashable:
    return excess.limit.name, excess.limit.of, excess.resource
