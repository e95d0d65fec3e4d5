"""Taking the cheapest victims until some nodes have room, by resources alone."""

from collections.abc import Sequence
from itertools import islice

from lahar.scheduling.arrays import Mask
from lahar.scheduling.eviction.fit import Fit
from lahar.scheduling.eviction.prices import Offer, Prices, Pricing
from lahar.scheduling.eviction.rights import Rights
from lahar.scheduling.eviction.victims import Victims
from lahar.scheduling.placer import Placer
from lahar.scheduling.records import Pod
from lahar.scheduling.slots import CARDS, Slots
from lahar.scheduling.topology.arranger import Site, Undo
from lahar.scheduling.topology.prospects import Steps
from lahar.scheduling.transaction import Transaction


class Clearer:
    def __init__(self, rights: Rights, victims: Victims) -> None:
        self.victims = victims
        self._rights = rights
        self.reprice()

    def reprice(self) -> None:
        self.prices = Prices(self._rights.state, self.victims, *self._rights.candidates())

    def clear(self, slots: Slots) -> bool:
        """What a near relative gives back may earn its ancestors a right against farther ones."""
        bid = self._rights.bid
        for round_ in range(1 + len(bid.queue.ancestors) if bid else 1):
            if round_ and slots.missing > 0:
                self.reprice()
            for pricing in Pricing:
                self._accept_offers(slots, pricing)
        return slots.missing <= 0

    def _accept_offers(self, slots: Slots, pricing: Pricing) -> None:
        if slots.missing <= 0:
            return
        stuck: set[int] = set()
        for offer in self.prices.offers(slots, pricing):
            while offer.row not in stuck and slots.counts.item(offer.row) < offer.slots:
                if not self._free_a_slot(slots, offer):
                    stuck.add(offer.row)
                elif slots.missing <= 0:
                    return

    def _free_a_slot(self, slots: Slots, offer: Offer) -> bool:
        victims, row, taken = self.victims, offer.row, []
        count = int(slots.counts.item(row)) + 1
        lacking = slots.lacking_on(row, count)
        for pod, is_spare in offer.pods:
            has_some = (pod.shares and CARDS in lacking) or lacking.keys() & pod.shape.request
            if victims.has(pod) or not has_some:
                continue
            if unit := victims.take(pod, may_be_whole=not is_spare):
                taken.append(unit)
                if not (lacking := slots.lacking_on(row, count)):
                    slots.recount({each.row for unit in taken for each in unit.pods})
                    return True
        for unit in reversed(taken):
            victims.drop(unit)
        return False


class ClearedSite(Site):
    """For a claimant that is confined to domains: victims are taken only where its pods go."""

    is_free = False

    def __init__(
        self, placer: Placer, transaction: Transaction, fit: Fit, clearer: Clearer
    ) -> None:
        super().__init__(placer, transaction)
        self._fit = fit
        self._clearer = clearer

    def steps_for(self, pods: Sequence[Pod]) -> Steps | None:
        return self._clearer.prices.steps(self._fit.slots_for(pods).as_if_all_missing())

    def fill(self, pods: Sequence[Pod], within: Mask | None) -> int:
        slots = self._fit.slots_for(pods, True if within is None else within)
        return super().fill(pods, within) if self._clearer.clear(slots) else 0

    def mark(self) -> Undo:
        victims, undo_seats = self._clearer.victims, super().mark()
        count = len(victims.units)

        def undo() -> None:
            undo_seats()
            for unit in list(islice(reversed(victims.units.values()), len(victims.units) - count)):
                victims.drop(unit)

        return undo
