"""The sets of a gang's pods that would meet its need."""

import heapq
from collections.abc import Iterator
from itertools import islice

from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Batch, Gang, Need, Standing
from lahar.scheduling.selection import Selection, Shortage
from lahar.scheduling.topology.layout import Part
from lahar.scheduling.topology.picking import Picker

_MOST_SHORTAGES, _MOST_STUCK_PARTS = 8, 64


class Choices:
    """The first pods that meet the need; and after each shortage, the first that avoid it."""

    __slots__ = ("_allowed", "_gang", "_need", "_passed_over", "_policy", "_shortages")

    def __init__(self, gang: Gang, need: Need, policy: Policy) -> None:
        self._gang = gang
        self._need = need
        self._policy = policy
        self._allowed = {batch: len(batch.pods) for batch in gang.batches.values()}
        self._passed_over: tuple[Part, ...] = ()
        self._shortages = 0

    def rule_out(self, shortage: Shortage) -> None:
        if shortage.part:
            self._passed_over += (shortage.part,)
            if len(self._passed_over) == _MOST_STUCK_PARTS:  # Only parts that have begun can stick.
                placed = self._gang.having(Standing.PLACED)
                self._passed_over += tuple({pod.part for pod in placed if pod.part})
        else:
            self._allowed[shortage.batch] = shortage.fitting
            self._shortages += 1

    def best(self) -> Selection | None:
        gang, layout = self._gang, self._gang.layout
        if self._shortages == _MOST_SHORTAGES:
            return None
        if layout and layout.tallies:
            picker = Picker(gang, layout, self._policy, self._allowed, self._passed_over)
            return picker.pick(self._need)
        return self._by_roles()

    def _by_roles(self) -> Selection | None:
        """Each role's minimum and then the rest, in pod order, within each batch's allowance."""
        need, allowed = self._need, self._allowed
        taken = dict.fromkeys(allowed, 0)
        rest = need.pods - sum(count for _, count in need.by_role)
        for role, count in (*need.by_role, (None, rest)):
            if count <= 0:
                continue
            offering = [batch for batch in allowed if role in (None, batch.role)]
            if sum(allowed[batch] - taken[batch] for batch in offering) < count:
                return None
            if len(offering) == 1:
                taken[offering[0]] += count
                continue
            offers = [self._offers(batch, taken[batch], allowed[batch]) for batch in offering]
            for _, batch in islice(heapq.merge(*offers), count):
                taken[batch] += 1
        return {
            batch: list(islice(self._policy.in_order(batch), n)) for batch, n in taken.items() if n
        }

    def _offers(self, batch: Batch, start: int, stop: int) -> Iterator[tuple[object, Batch]]:
        for pod in islice(self._policy.in_order(batch), start, stop):
            yield self._policy.pod_key(pod), batch
