"""The nodes' NUMA states as columns. A node is judged again only when it has changed."""

from collections import OrderedDict

import numpy as np

from lahar.api.cpusets import Pins
from lahar.scheduling.arrays import Floats, padded
from lahar.scheduling.categories import Categories
from lahar.scheduling.plugins.numa.book import Outlook, cells_for
from lahar.scheduling.plugins.numa.host import Host
from lahar.scheduling.plugins.numa.kubelet import admit
from lahar.scheduling.plugins.numa.reports import MALFORMED, Layout, Report
from lahar.scheduling.records import NO_ROW, Pod
from lahar.scheduling.state import ClusterState

REFUSED, NEVER, UNREADABLE = -1.0, -2.0, -3.0
# The kubelet gives up a pod's CPUs within 10 s of its end, and the exporter looks every few.
_QUIET_FOR = 60.0
_MOST_ANSWERS = 64


class NumaColumns:
    def __init__(self) -> None:
        self.hosts: dict[int, Host] = {}  # Of the nodes whose kubelet aligns CPUs.
        self.touched: set[int] = set()  # The rows whose books may be behind their pods.
        self._layout_at: dict[int, Layout] = {}
        self._layouts: Categories[Layout] = Categories(0)
        self._outlooks: Categories[Outlook] = Categories(0)
        self._outlook_at: dict[int, Outlook] = {}
        self._malformed: set[int] = set()
        self._pinned: dict[int, dict[Pod, None]] = {}
        self._moved: set[int] = set()  # The rows whose outlooks may be out of date.
        self._answers: OrderedDict[Pins, tuple[Floats, set[int]]] = OrderedDict()  # And stale rows.
        self._stirred: dict[int, None] = {}
        self._quiet_at: OrderedDict[int, float] = OrderedDict()

    def layouts(self, size: int) -> Categories[Layout]:
        if len(self._layouts.codes) < size:
            self._layouts.grow(size)
            self._outlooks.grow(size)
        return self._layouts

    def set_report(self, row: int, report: Report | None, state: ClusterState) -> None:
        layout, openings = report.layout if report else None, state.openings
        if layout != self._layout_at.get(row):
            self._set_layout(row, layout, state)
            state.nodes.outdate()
            openings.nodes_altered |= row not in openings.changed_rows
            openings.changed_rows.add(row)
        if not (report and report.layout.sizes):
            self.hosts.pop(row, None)
        elif row in self.hosts:
            self.hosts[row].hear(report)
        else:
            host = self.hosts[row] = Host(row, report, state)
            host.present = self._pinned.setdefault(row, {})
            host.start_over()
        self._stir(row, state)
        if not (self.hosts or self._malformed):
            state.neighbours.on_pinned = None
            self._pinned.clear()

    def catch_up(self, state: ClusterState) -> None:
        while self.touched:
            if (row := self.touched.pop()) in self.hosts and self.hosts[row].catch_up():
                self._stir(row, state)

    def review_doubts(self, state: ClusterState, now: float) -> float | None:
        """Returns when it is next needed."""
        quiet_at = self._quiet_at
        for row in self._stirred:
            quiet_at.pop(row, None)
            if row in self.hosts and self.hosts[row].is_in_doubt:
                quiet_at[row] = now + _QUIET_FOR
        self._stirred.clear()
        while quiet_at and next(iter(quiet_at.values())) <= now:
            row, _ = quiet_at.popitem(last=False)
            self.hosts[row].trust_report()
            self._moved.add(row)
            state.openings.freed_rows.add(row)
        return next(iter(quiet_at.values()), None)

    def cells(self, pins: Pins, size: int) -> Floats:
        """How many cells the pod would span on each node, or why none. 0 where nobody minds."""
        layouts = self.layouts(size)
        while self._moved:
            self._look_at(self._moved.pop())
        if pins in self._answers:
            cells, stale = self._answers.pop(pins)
            cells = padded(cells, size) if len(cells) < size else cells
            for row in stale:
                outlook = self._outlook_at.get(row)
                cells[row] = _judge(outlook, pins) if outlook else 0.0
                cells[row] += UNREADABLE * (row in self._malformed)
        else:
            cells = self._outlooks.measured(lambda outlook: _judge(outlook, pins))
            cells = np.where(layouts.holding([MALFORMED]), UNREADABLE, cells)
        self._answers[pins] = cells, set()
        if len(self._answers) > _MOST_ANSWERS:
            self._answers.popitem(last=False)
        return cells

    def _stir(self, row: int, state: ClusterState) -> None:
        self._moved.add(row)
        self._stirred[row] = None
        state.openings.freed_rows.add(row)

    def _look_at(self, row: int) -> None:
        outlook = self.hosts[row].outlook() if row in self.hosts else None
        if outlook and outlook == self._outlook_at.get(row):
            return
        self._outlooks.set(row, outlook)
        self._outlook_at.pop(row, None)
        if outlook:
            self._outlook_at[row] = outlook
        for _, stale in self._answers.values():
            stale.add(row)

    def _set_layout(self, row: int, layout: Layout | None, state: ClusterState) -> None:
        self.layouts(state.nodes.size).set(row, layout)
        self._layout_at.pop(row, None)
        self._malformed.discard(row)
        if not layout:
            return
        self._layout_at[row] = layout
        if layout == MALFORMED:
            self._malformed.add(row)
        if (layout.sizes or self._malformed) and not state.neighbours.on_pinned:
            state.neighbours.on_pinned = self._count
            for pod in state.pods.values():
                if pod.shape.pins and pod.row != NO_ROW:
                    self._count(pod, pod.row, 1)

    def _count(self, pod: Pod, row: int, times: int) -> None:
        if pod.key == pod.uid:
            return  # A ghost keeps room for a replacement, but the kubelet has its CPUs back.
        if times > 0:
            self._pinned.setdefault(row, {})[pod] = None
        else:
            del self._pinned[row][pod]
        if row in self.hosts:
            self._moved.add(row)
            self.touched.add(row)


def _judge(outlook: Outlook, pins: Pins) -> float:
    layout = outlook.layout
    return cells_for(outlook, pins) or (REFUSED if admit(layout, layout.room, pins) else NEVER)
