"""For each node, how many volumes or pools could serve a claim there."""

from collections import Counter, OrderedDict, defaultdict
from typing import Generic

import numpy as np

from lahar.api.offers import Offers, T
from lahar.api.volumes import Want
from lahar.scheduling.arrays import Floats
from lahar.scheduling.nodes import NodeColumns

_MOST_WANTS = 32


class Supply(Generic[T]):
    """Like claims share a column, which follows the offers until a node changes."""

    def __init__(self, offers: Offers[T], nodes: NodeColumns) -> None:
        self.offers: Offers[T] = offers
        self.gains: set[str] = set()  # The classes that got an offer. Whoever asks clears it.
        self._nodes = nodes
        self._version = nodes.version
        self._columns: OrderedDict[Want, Floats] = OrderedDict()
        offers.listener = self._adjust

    def count(self, want: Want) -> Floats:
        """Do not modify the result."""
        columns = self._current()
        if want not in columns:
            if len(columns) >= _MOST_WANTS:
                columns.popitem(last=False)
            columns[want] = self._count_afresh(want)
        columns.move_to_end(want)
        return columns[want]

    def _adjust(self, offer: T, times: int) -> None:
        if times > 0:
            self.gains.add(offer.storage_class)
        if suited := [column for want, column in self._current().items() if offer.suits(want)]:
            change = times * self._nodes.within(offer.reach)
            for column in suited:
                column += change

    def _count_afresh(self, want: Want) -> Floats:
        column = np.zeros(self._nodes.size)
        # There may be several offers to a node, each for one label's value. One pass counts those.
        by_label: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for reach, count in Counter(each.reach for each in self.offers.suiting(want)).items():
            match reach:
                case ((need,),) if need.operator == "In":
                    by_label[need.key].update(dict.fromkeys(need.values, count))
                case _:
                    column += count * self._nodes.within(reach)
        for key, counts in by_label.items():
            column += self._nodes.label(key).measured(counts.__getitem__)
        return column

    def _current(self) -> OrderedDict[Want, Floats]:
        if self._version != self._nodes.version:
            self._version = self._nodes.version
            self._columns.clear()
        return self._columns
