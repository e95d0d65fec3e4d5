"""What a trial's pods ask of the network, and which domains could give it, by counting alone."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lahar.scheduling.arrays import Floats, Mask, Rows
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.records import Batch, Pod, Seats
from lahar.scheduling.selection import Selection, gang_of
from lahar.scheduling.shapes import Shape
from lahar.scheduling.topology.layout import Part
from lahar.scheduling.topology.terms import Bound

Rooms = Mapping[Shape, Floats]  # How many pods of each shape each cell could take.
_ANYWHERE = Bound()
_NO_ROWS: Rows = np.zeros(0, np.intp)


@dataclass(eq=False)
class Crew:
    """The pods of a trial that must share a domain, with each other and with the `anchors`."""

    bound: Bound | None
    part: Part | None = None
    anchors: Rows = field(default_factory=lambda: _NO_ROWS)
    pods: dict[Shape, list[Pod]] = field(default_factory=dict)  # The largest first.

    @cached_property
    def kind(self) -> Hashable:
        """Equal for crews that could take each other's places."""
        counts = tuple([(shape, len(pods)) for shape, pods in self.pods.items()])
        return self.bound, counts, self.part if len(self.anchors) else None

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.pods.values()))

    @property
    def lead(self) -> Shape:
        return next(iter(self.pods))

    @property
    def is_hard(self) -> bool:
        return bool(self.bound and self.bound.is_hard)


class Brief:
    """`whole` is all the pods. `crews` divide them: one for each bound part, and one the rest."""

    def __init__(self, selection: Selection, order: Iterable[Batch], nodes: NodeColumns) -> None:
        self.gang = gang_of(selection)
        assert self.gang.layout
        self.domains = nodes.domains
        self._exists = nodes.exists
        self.whole = Crew(self.gang.layout.terms.bound, None, self._living(self.gang.layout.rows))
        crews: dict[Part | None, Crew] = {}
        for batch in order:
            self.whole.pods.setdefault(batch.shape, []).extend(selection[batch])
            for pod in selection[batch]:
                part = pod.part if pod.part and pod.part.rule.bound else None
                if part not in crews:
                    crews[part] = self._crew_for(part)
                crews[part].pods.setdefault(batch.shape, []).append(pod)
        self.crews = list(crews.values())

    @cached_property
    def hard_kinds(self) -> list[tuple[Crew, int]]:
        """One crew of each kind with a hard bound, and how many are of its kind."""
        hard = [crew for crew in self.crews if crew.is_hard]
        firsts = {crew.kind: crew for crew in reversed(hard)}
        return [(firsts[kind], n) for kind, n in Counter(crew.kind for crew in hard).items()]

    def open_to(self, crew: Crew, *, despite_faults: bool = False) -> Mask:
        reach = self.domains.reach(crew.bound or _ANYWHERE, despite_faults=despite_faults)
        if not len(crew.anchors):
            return reach.allowed.copy()
        return reach.allowed & self.domains.around(crew.anchors)

    def homes(self, rooms: Rooms, *, despite_faults: bool = False) -> Mask:
        """The domains that might take the whole. For like pods in like parts, each of them will."""
        homes = self.open_to(self.whole, despite_faults=despite_faults)
        for shape, pods in self.whole.pods.items():
            homes &= self.domains.sums(rooms[shape]) >= len(pods)
        for crew, count in self.hard_kinds if homes.any() else ():
            homes &= self.places_for(crew, rooms, despite_faults=despite_faults) >= count
        return homes

    def places_for(self, crew: Crew, rooms: Rooms, *, despite_faults: bool = False) -> Floats:
        """How many such crews each domain could take."""
        assert crew.bound
        reach = self.domains.reach(crew.bound, despite_faults=despite_faults)
        places = np.min(
            [
                np.bincount(reach.entry_plots, rooms[shape][reach.entry_cells]) // len(pods)
                for shape, pods in crew.pods.items()
            ],
            axis=0,
        )
        if len(crew.anchors):
            places *= self.domains.around(crew.anchors)[reach.plot_tops]
        return np.bincount(reach.plot_domains, places, len(self.domains)).astype(float)

    def is_met_by(self, seats: Seats) -> bool:
        row_of = {pod: row for pod, row, _ in seats}

        def is_together(crew: Crew) -> bool:
            rows = np.array([row_of[pod] for pods in crew.pods.values() for pod in pods])
            return bool((self.open_to(crew) & self.domains.around(rows)).any())

        return all(is_together(crew) for crew in (self.whole, *self.crews) if crew.is_hard)

    def _crew_for(self, part: Part | None) -> Crew:
        if not part:
            return Crew(None)
        placed: Sequence[int] = [pod.row for pod in part.placed]
        return Crew(part.rule.bound, part, self._living(placed) if placed else _NO_ROWS)

    def _living(self, rows: Iterable[int]) -> Rows:
        """A pod whose node has gone is in no domain, and will not be there for long."""
        listed = np.fromiter(rows, np.intp)
        return listed[self._exists[listed]]
