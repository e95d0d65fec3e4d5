"""The order in which domains are tried."""

from collections.abc import Callable, Sequence

import numpy as np

from lahar.scheduling.arrays import Floats, Mask, Rows
from lahar.scheduling.placer import Placer
from lahar.scheduling.records import NO_ROW, Pod, Seats
from lahar.scheduling.shapes import Shape
from lahar.scheduling.slots import most_a_node
from lahar.scheduling.state import ClusterState
from lahar.scheduling.topology.brief import Brief, Crew
from lahar.scheduling.topology.prospects import Prospects, Steps, combined

StepsFor = Callable[[Sequence[Pod]], Steps | None]
_FAR = 1e12  # More than any tier, and than any domain's room.


class Surveyor:
    """The cheapest to clear, the lowest tier, and the tightest, so that whole domains stay free.

    Tell it of each placement with `note`.
    """

    def __init__(
        self, brief: Brief, state: ClusterState, placer: Placer, steps_for: StepsFor
    ) -> None:
        self._brief = brief
        self._domains = domains = brief.domains
        self._nodes = state.nodes
        self._placer = placer
        self._most: dict[Shape, Floats] = {}
        self._prospects: dict[Shape, Prospects] = {}
        for shape, pods in brief.whole.pods.items():
            most = 1 if most_a_node(pods, state.neighbours) < len(pods) else np.inf
            self._most[shape] = np.where(placer.eligible_for(shape), most, 0.0)
            if steps := steps_for(pods):
                self._prospects[shape] = Prospects(steps, domains)
        self._to_come = dict.fromkeys(brief.whole.pods, 0)  # Also those beyond this trial.
        for (_, shape), batch in brief.gang.batches.items():
            if shape in self._to_come:
                self._to_come[shape] += len(batch.pods)
        self._waiting = dict(self._to_come)
        self._tried: Floats = np.zeros(state.nodes.size)
        self._own: Floats = np.zeros(len(domains.above))  # The gang's pods, by cell.
        self._own[domains.cell_of[brief.whole.anchors]] = 1

    def note(self, seats: Seats, times: int) -> None:
        cell_of = self._domains.cell_of
        for pod, row, _ in seats:
            self._to_come[pod.shape] -= times
            self._tried[row] += times
            self._own[cell_of.item(row)] += times

    def for_whole(self) -> list[int]:
        brief, domains, whole = self._brief, self._domains, self._brief.whole
        everywhere = np.ones(len(domains.above), bool)
        rooms, costs = self._survey(whole, everywhere)
        among = brief.homes(rooms)
        if not whole.bound:
            return [domains.root] * bool(among[domains.root])
        if self._prospects:
            costs = np.maximum(costs, self._costs_of_parts())
        # Pods beyond its minimum can only follow the first into the same domain.
        spare = domains.sums(rooms[whole.lead]) - self._to_come[whole.lead]
        keys = [*costs, np.maximum(-spare, 0), domains.tiers]
        if (fullness := self._placer.domain_scores(whole.lead)) is not None:
            keys += [spare, -fullness, *spare[domains.lines[:, 1:]].T]
        return _sorted(among, keys)

    def for_crew(self, crew: Crew, cells: Mask) -> list[int]:
        """For a part, inside the whole's domain."""
        assert crew.part
        domains, part = self._domains, crew.part
        rooms, costs = self._survey(crew, cells)
        among = self._brief.open_to(crew)
        room = {shape: domains.sums(each) for shape, each in rooms.items()}
        for shape, pods in crew.pods.items():
            among &= room[shape] >= len(pods)
        keys = list(costs)
        if len(part.waiting) > crew.size:
            wanted = sum(pod.shape is crew.lead for pod in part.waiting)
            keys.append(np.maximum(wanted - room[crew.lead], 0))
        keys.append(domains.tiers)
        if part.last_row != NO_ROW and len(self._brief.whole.anchors):
            keys.append(~domains.around(np.array([part.last_row])))
        return _sorted(among, [*keys, *self._closeness(crew.lead, room[crew.lead])])

    def leaves_for(self, shape: Shape, cells: Mask, wanted: int | None) -> list[int]:
        """For pods that may span several, and should span few."""
        domains = self._domains
        room = domains.sums(domains.by_cell(self._free(shape)) * cells)
        return _sorted(domains.is_leaf & (room > 0), self._closeness(shape, room, wanted))

    def _closeness(self, shape: Shape, room: Floats, wanted: int | None = None) -> list[Floats]:
        """Near the gang's other pods. Then, from the top: the tightest fit, else the roomiest."""
        domains = self._domains
        met_at = np.where(domains.sums(self._own) > 0, domains.tiers, _FAR)
        spare = room - (wanted or self._to_come[shape])
        misfit = np.where(spare >= 0, spare, _FAR - room)
        return [met_at[domains.lines].min(axis=1), *misfit[domains.lines[:, -2::-1]].T]

    def _survey(self, crew: Crew, cells: Mask) -> tuple[dict[Shape, Floats], Floats]:
        """The room in those cells with all that could be cleared, and the cost in each domain."""
        domains, rooms = self._domains, {}
        costs = np.zeros((3 if self._prospects else 0, len(domains)))
        for shape, pods in crew.pods.items():
            free = self._free(shape)
            rooms[shape] = domains.by_cell(free) * cells
            if prospects := self._prospects.get(shape):
                gains = prospects.gains(free + self._tried, cells)
                own = prospects.costs(gains, len(pods) - domains.sums(rooms[shape]))
                costs = combined(costs, own)
                rooms[shape] += prospects.by_cell(gains)
        return rooms, costs

    def _costs_of_parts(self) -> Floats:
        """The cheapest room in a domain may be spread too thinly for any part."""
        domains, costs = self._domains, np.zeros((3, len(self._domains)))
        for crew, count in self._brief.hard_kinds:
            if crew.bound and not len(crew.anchors) and crew.lead in self._prospects:
                reach, size = domains.reach(crew.bound), len(crew.pods[crew.lead])
                top_of_cell = np.full(len(domains.above), -1)
                top_of_cell[reach.entry_cells] = reach.plot_tops[reach.entry_plots]
                free = {shape: domains.by_cell(self._free(shape)) for shape in crew.pods}
                by_top = domains.sums(free[crew.lead])
                lots = self._prospects[crew.lead].in_lots(top_of_cell, by_top, size)
                missing = (count - self._brief.places_for(crew, free)) * ~reach.allowed
                costs = combined(costs, lots.costs(lots.steps.gains, missing))
        return costs

    def _free(self, shape: Shape) -> Floats:
        return np.minimum(self._nodes.room_for(shape, self._waiting[shape]), self._most[shape])


def _sorted(among: Mask, keys: Sequence[Floats | Rows | Mask]) -> list[int]:
    """By the first key, then the second, and at last by name."""
    found = np.flatnonzero(among)
    if len(found) > 1:
        found = found[np.lexsort([key[found] for key in reversed(keys)])]
    ordered: list[int] = found.tolist()
    return ordered
