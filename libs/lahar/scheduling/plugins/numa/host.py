"""One node's book, kept in step with its pods and its Numatopology."""

import math
from itertools import groupby

from lahar.api.changes import Change
from lahar.api.cpusets import cpus_kept
from lahar.api.times import parse_timestamp
from lahar.scheduling.plugins.numa.book import Book, Member, Outlook, book_from
from lahar.scheduling.plugins.numa.reports import Report
from lahar.scheduling.records import Pod, Standing
from lahar.scheduling.state import ClusterState


class Host:
    """`present` follows trials and imagined absences too. The book has only what has happened."""

    def __init__(self, row: int, report: Report, state: ClusterState) -> None:
        self.present: dict[Pod, None] = {}
        self._row = row
        self._report = report
        self._state = state
        self._pods: dict[Member, Pod] = {}
        self._book = Book(report.layout, report.taken)
        self._is_report_in_doubt = False

    @property
    def is_in_doubt(self) -> bool:
        return self._is_report_in_doubt or not self._book.is_certain

    def outlook(self) -> Outlook:
        self.catch_up()
        here = {_member(pod): None for pod in self.present}
        absent = [member for member in self._pods if member not in here]
        return self._book.outlook(absent, (each[1] for each in here if each not in self._pods))

    def catch_up(self) -> bool:
        """Returns whether there was news. Arrivals go first, since that covers both orders."""
        book, before = self._book, self._pods
        self._pods = pods = self._placed()
        known = dict(book.members)
        for member in pods:
            if member not in book.members:
                book.arrive(member)
        for member, pod in before.items():
            if member not in pods:
                book.leave(member, was_never_sent=pod.standing is Standing.WAITING)
        for member, pod in pods.items():
            if pod.running and not book.members[member]:
                book.note_admitted(member)
        return book.members != known

    def meet(self, pod: Pod, change: Change) -> None:
        """Kinds come in no order, so a report may have shown a pod before the pod was seen."""
        book, member = self._book, _member(pod)
        if not book.unowned or member in book.members or not self._may_be_shown(pod):
            return
        is_first_sight = not (change.update or change.intent)
        if self._report.written < math.inf:
            created = parse_timestamp(change.object["metadata"]["creationTimestamp"])
            is_shown = is_first_sight and created <= self._report.written
        else:
            is_last_piece = bool(pod.bar) and cpus_kept(pod.shape.pins) == book.unowned
            is_shown = is_last_piece or (is_first_sight and pod.started is not None)
        if is_shown:
            book.adopt(member)

    def hear(self, report: Report) -> None:
        self.catch_up()
        is_same_node, self._report = report.layout == self._report.layout, report
        fits = is_same_node and self._book.hear(report.taken)
        self._is_report_in_doubt = fits is None
        if fits is False:
            self.start_over()

    def trust_report(self) -> None:
        """For a node that has been quiet for so long that a newer report would have come."""
        self.catch_up()
        if not self._book.hear_as_current(self._report.taken) and self._is_report_in_doubt:
            self.start_over()
        self._is_report_in_doubt = False

    def start_over(self) -> None:
        self._pods = pods = self._placed()
        in_order = sorted(pods, key=lambda member: (self._start_of(pods[member]), member))
        shown = {each: pods[each].running for each in in_order if self._may_be_shown(pods[each])}
        self._book = book = book_from(self._report.layout, self._report.taken, shown)
        # Those that started in the same second did so in an order that nobody knows.
        others = [member for member in in_order if member not in book.members]
        for _, alike in groupby(others, lambda member: self._start_of(pods[member])):
            for member in (together := list(alike)):
                book.arrive(member)
            for member in together:
                if pods[member].running:
                    book.note_admitted(member)

    def _placed(self) -> dict[Member, Pod]:
        known = self._state.pods
        pods = (*self._pods.values(), *self.present)
        return {_member(p): p for p in pods if p.row == self._row and known.get(p.key) is p}

    def _may_be_shown(self, pod: Pod) -> bool:
        return self._start_of(pod) < self._report.written + 1

    def _start_of(self, pod: Pod) -> float:
        return self._state.now if pod.started is None else pod.started


def _member(pod: Pod) -> Member:
    return pod.uid, pod.shape.pins
