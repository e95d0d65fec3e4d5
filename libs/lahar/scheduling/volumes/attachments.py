"""How many volumes each CSI driver has on each node, and how many it may have."""

from collections.abc import Collection

import numpy as np

from lahar.api.volumes import Attachment
from lahar.scheduling.arrays import Floats, Mask, padded
from lahar.scheduling.neighbours import RowCounts, add_at, per_row
from lahar.scheduling.nodes import NodeColumns


class Attachments:
    def __init__(self, nodes: NodeColumns) -> None:
        self._nodes = nodes
        self._holders: dict[Attachment, RowCounts] = {}
        self._reported: dict[int, frozenset[Attachment]] = {}
        self._counts: dict[str, Floats] = {}
        # One more than the limit, so that a new row's zero stands for none.
        self._too_many: dict[str, Floats] = {}

    def count(self, attachment: Attachment, row: int, times: int) -> None:
        """Note that so many more hold the volume on the node, or with `times` < 0, fewer."""
        rows = self._holders.setdefault(attachment, {})
        was_attached = row in rows
        if not add_at(rows, row, times):
            del self._holders[attachment]
        self._column(self._counts, attachment.driver)[row] += (row in rows) - was_attached

    def set_reported(self, row: int, attached: frozenset[Attachment]) -> set[str]:
        """Count what a node itself says is attached. Returns the drivers that let go of any."""
        before = self._reported.pop(row, frozenset())
        if attached:
            self._reported[row] = attached
        for attachment in before ^ attached:
            self.count(attachment, row, 1 if attachment in attached else -1)
        return {each.driver for each in before - attached}

    def set_limits(self, row: int, limits: dict[str, int]) -> None:
        for driver in self._too_many.keys() | limits.keys():
            self._column(self._too_many, driver)[row] = limits.get(driver, -1) + 1

    def is_limited(self, driver: str) -> bool:
        return driver in self._too_many

    def overfull_with(self, driver: str, attachments: Collection[Attachment]) -> Mask:
        """The nodes that would pass the driver's limit by attaching those that they lack."""
        size = self._nodes.size
        added = np.full(size, float(len(attachments)))
        for attachment in attachments:
            if rows := self._holders.get(attachment):
                added -= per_row(rows, size) > 0
        too_many, counts = self._column(self._too_many, driver), self._column(self._counts, driver)
        overfull: Mask = (added > 0) & (too_many > 0) & (counts + added >= too_many)
        return overfull

    def _column(self, columns: dict[str, Floats], driver: str) -> Floats:
        column, size = columns.get(driver), self._nodes.size
        if column is None or len(column) < size:
            column = columns[driver] = np.zeros(size) if column is None else padded(column, size)
        return column
