"""Where the pods are that affinity rules, spread rules and host ports are about."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from lahar.api.affinity import AffinityTerm, PodMatcher, Pull
from lahar.api.names import NAMESPACE_NAME
from lahar.api.pods import HostPort
from lahar.scheduling.arrays import Floats, Mask
from lahar.scheduling.records import NO_ROW, Pod, Standing
from lahar.scheduling.shapes import Shape

RowCounts = dict[int, int]


@dataclass(slots=True, eq=False)
class Tally:
    """By node row: the pods that one matcher matches, and the pods whose terms use it."""

    matcher: PodMatcher
    users: int = 0
    present: RowCounts = field(default_factory=dict)
    staying: RowCounts = field(default_factory=dict)  # Those present that are not being deleted.
    expected: RowCounts = field(default_factory=dict)  # Those for whom room is held.
    carriers: dict[AffinityTerm, RowCounts] = field(default_factory=dict)


class Neighbours:
    """Keeps a tally for every matcher that some pod uses. With none, it costs next to nothing."""

    def __init__(self, pods: Mapping[str, Pod]) -> None:
        self.tallies: dict[PodMatcher, Tally] = {}
        # Told of each pod with exclusive CPUs, as `count` is. Set while some node aligns them.
        self.on_pinned: Callable[[Pod, int, int], None] | None = None
        self._pods = pods
        self._expected: dict[Pod, int] = {}
        self._namespace_labels: dict[str, dict[str, str]] = {}
        self._ports: dict[str, dict[HostPort, RowCounts]] = {}
        # Both directions of matching go through a label that every match must carry. Tallies with
        # no such label are under None.
        self._tallies_by_anchor: dict[tuple[str, str] | None, dict[Tally, None]] = {}
        self._placed_by_label: dict[str, dict[str, set[Pod]]] = {}

    def concern(self, pod: Pod) -> bool:
        """Whether other pods have a say in where this one goes."""
        if pod.shape.minds_neighbours or (self.on_pinned and pod.shape.pins):
            return True
        return any(tally.carriers for tally in self.matched_by(pod))

    def is_pinned(self, pod: Pod) -> bool:
        """Whether it has exclusive CPUs, and those matter."""
        return bool(self.on_pinned and pod.shape.pins)

    def matched_by(self, pod: Pod) -> list[Tally]:
        if not self.tallies:
            return []
        return [
            tally
            for anchor in (None, *pod.labels.items())
            for tally in self._tallies_by_anchor.get(anchor, ())
            if self.matches(tally.matcher, pod)
        ]

    def matches(self, matcher: PodMatcher, pod: Pod) -> bool:
        namespace = pod.namespace
        labels = self._namespace_labels.get(namespace) or {NAMESPACE_NAME: namespace}
        return matcher.matches(pod.labels, namespace, labels)

    def terms_about(self, pod: Pod) -> Iterator[tuple[AffinityTerm, RowCounts]]:
        """The terms of placed pods that match this pod, and where those pods are."""
        for tally in self.matched_by(pod):
            yield from tally.carriers.items()

    def matchers_around(self, pod: Pod) -> set[PodMatcher]:
        """The matchers whose tallies this pod reads or changes."""
        return {*matchers_in(pod.shape), *(tally.matcher for tally in self.matched_by(pod))}

    def port_clashes(self, ports: Iterable[HostPort], size: int) -> Mask:
        clashes = np.zeros(size, bool)
        for port in ports:
            for held, rows in self._ports.get(port.port, {}).items():
                if port.clashes_with(held):
                    clashes |= per_row(rows, size) > 0
        return clashes

    def use(self, shape: Shape, times: int) -> None:
        """Note that a pod of this shape has come (1) or gone (-1), placed or not."""
        for matcher in matchers_in(shape):
            tally = self.tallies.get(matcher) or self._start(matcher)
            tally.users += times
            if not tally.users:
                self._stop(tally)

    def count(self, pod: Pod, row: int, times: int) -> None:
        """Note that a pod has come to (1) or left (-1) a node."""
        shape = pod.shape
        if shape.ports:
            self._count_ports(shape, row, times)
        if self.on_pinned and shape.pins:
            self.on_pinned(pod, row, times)
        if not self.tallies:
            return
        for tally in self.matched_by(pod):
            _count_match(tally, pod, row, times)
        self._count_terms(shape.terms, row, times)
        for key, by_value in self._placed_by_label.items():
            if (value := pod.labels.get(key)) is not None:
                pods = by_value.setdefault(value, set())
                (pods.add if times > 0 else pods.discard)(pod)
                if not pods:
                    del by_value[value]

    def expect(self, seats: Mapping[Pod, int], times: int) -> None:
        """Pods for whom room is held keep away those that they would clash with, and draw none."""
        for pod, row in seats.items():
            if times > 0:
                self._expected[pod] = row
            else:
                del self._expected[pod]
            if pod.shape.ports or self.tallies:
                self._count_ports(pod.shape, row, times)
                self._count_terms(
                    [t for t in pod.shape.terms if t.pull is Pull.MUST_AVOID], row, times
                )
                for tally in self.matched_by(pod):
                    add_at(tally.expected, row, times)

    def set_namespace_labels(self, namespace: str, labels: dict[str, str] | None) -> None:
        if labels is None:
            self._namespace_labels.pop(namespace, None)
        else:
            self._namespace_labels[namespace] = labels | {NAMESPACE_NAME: namespace}
        for tally in self.tallies.values():
            if tally.matcher.namespace_selector:
                self._recount(tally)

    def _count_ports(self, shape: Shape, row: int, times: int) -> None:
        for port in shape.ports:
            holders = self._ports.setdefault(port.port, {})
            if not add_at(holders.setdefault(port, {}), row, times):
                del holders[port]

    def _count_terms(self, terms: Iterable[AffinityTerm], row: int, times: int) -> None:
        for term in terms:
            carriers = self.tallies[term.pods].carriers
            if not add_at(carriers.setdefault(term, {}), row, times):
                del carriers[term]

    def _start(self, matcher: PodMatcher) -> Tally:
        tally = self.tallies[matcher] = Tally(matcher)
        for anchor in matcher.selector.anchors() or [None]:
            self._tallies_by_anchor.setdefault(anchor, {})[tally] = None
        self._recount(tally)
        return tally

    def _stop(self, tally: Tally) -> None:
        del self.tallies[tally.matcher]
        for anchor in tally.matcher.selector.anchors() or [None]:
            del self._tallies_by_anchor[anchor][tally]
            if not self._tallies_by_anchor[anchor]:
                del self._tallies_by_anchor[anchor]
        if not self.tallies:
            self._placed_by_label.clear()

    def _recount(self, tally: Tally) -> None:
        tally.present.clear()
        tally.staying.clear()
        tally.expected.clear()
        for pod, row in self._expected.items():
            if self.matches(tally.matcher, pod):
                add_at(tally.expected, row, 1)
        candidates: Iterable[Pod] = self._pods.values()
        if anchors := tally.matcher.selector.anchors():
            by_value = self._placed_with(anchors[0][0])
            candidates = (pod for _, value in anchors for pod in by_value.get(value, ()))
        for pod in candidates:
            if pod.row != NO_ROW and self.matches(tally.matcher, pod):
                _count_match(tally, pod, pod.row, 1)

    def _placed_with(self, key: str) -> dict[str, set[Pod]]:
        if key not in self._placed_by_label:
            by_value = self._placed_by_label[key] = {}
            for pod in self._pods.values():
                if pod.row != NO_ROW and key in pod.labels:
                    by_value.setdefault(pod.labels[key], set()).add(pod)
        return self._placed_by_label[key]


def matchers_in(shape: Shape) -> list[PodMatcher]:
    return [term.pods for term in shape.terms] + [spread.pods for spread in shape.spreads]


def per_row(counts: RowCounts, size: int) -> Floats:
    column = np.zeros(size)
    column[np.fromiter(counts, np.intp, len(counts))] = np.fromiter(counts.values(), np.float64)
    return column


def _count_match(tally: Tally, pod: Pod, row: int, times: int) -> None:
    add_at(tally.present, row, times)
    if pod.standing is not Standing.LEAVING:
        add_at(tally.staying, row, times)


def add_at(counts: RowCounts, row: int, times: int) -> RowCounts:
    if total := counts.get(row, 0) + times:
        counts[row] = total
    else:
        del counts[row]
    return counts
