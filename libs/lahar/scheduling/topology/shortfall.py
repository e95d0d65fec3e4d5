"""Why no domain can take a gang, and the changes that are worth another trial."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from lahar.api.resources import format_amount
from lahar.scheduling.arrays import Floats, Mask
from lahar.scheduling.placer import Placer
from lahar.scheduling.selection import Selection, Shortage, request_of
from lahar.scheduling.shapes import Shape
from lahar.scheduling.slots import most_a_node
from lahar.scheduling.state import ClusterState
from lahar.scheduling.topology.brief import Brief, Crew, Rooms
from lahar.scheduling.topology.domains import Domains
from lahar.scheduling.topology.terms import Bound
from lahar.scheduling.waits import ForNode, ForRoom, Reason, Wait, describe_amounts, plural

_MOST_NAMES = 8


class Shortfall:
    """For a selection with a hard bound. Each answer is by counting, and so errs toward None."""

    def __init__(self, selection: Selection, state: ClusterState, placer: Placer) -> None:
        self._selection = selection
        self._state = state
        self._placer = placer
        self._brief = Brief(selection, selection, state.nodes)
        self._domains = self._brief.domains

    def lack_of_domains(self) -> Shortage | None:
        """Whether a bound allows no domain at all."""
        brief = self._brief
        for crew in (brief.whole, *(crew for crew, _ in brief.hard_kinds)):
            if not crew.bound or brief.open_to(crew, despite_faults=True).any():
                continue
            if not (unmet := why_unmet(crew.bound, self._domains)):
                whose = f"its sub-group {crew.part}" if crew.part else "it"
                message = f"the pods that {whose} has placed are not in {_one(crew.bound)}"
                unmet = message, "correct the HyperNodes, or restart the job"
            return self._shortage(crew, 0, self._stall(Reason.NETWORK_TOPOLOGY, *unmet))
        return None

    def lack_of_nodes(self) -> Shortage | None:
        nodes = self._state.nodes
        rooms = self._rooms(lambda shape, most: nodes.room_for(shape, most, if_empty=True))
        if (self._brief.homes(rooms) & self._by_totals(nodes.allocatable)).any():
            return None
        if fault := self._fault_in_the_way(rooms, nodes.allocatable):
            message = f"it needs a part of the network that cannot be trusted: {fault}"
            wait = self._stall(Reason.NETWORK_TOPOLOGY, message, "correct the HyperNodes")
            return self._shortage(self._brief.whole, 0, wait)
        crew, fitting, needs, has = self._gap(rooms, nodes.allocatable)
        message = f"it needs {needs}, and even if the nodes were empty {has}"
        remedy = "allow a higher tier, add nodes to a HyperNode, or ask for less"
        wait = self._stall(Reason.DOES_NOT_FIT_CLUSTER, message, remedy)
        return self._shortage(crew, fitting, wait)

    def lack_of_room(self) -> Shortage | None:
        nodes = self._state.nodes
        rooms = self._rooms(nodes.room_for)
        if (self._brief.homes(rooms) & self._by_totals(nodes.free)).any():
            return None
        crew, fitting, needs, has = self._gap(rooms, nodes.free)
        message = f"it needs {needs}, and now {has}"
        if fault := self._fault_in_the_way(rooms, nodes.free):
            message += f"; there is room where the network cannot be trusted: {fault}"
        missing = len(crew.pods[crew.lead]) - fitting if len(crew.pods) == 1 else 1
        triggers = tuple(ForRoom(each.constraints, each.request, missing) for each in rooms)
        reason = Reason.ROOM_HELD if self._is_only_held() else Reason.NOT_ENOUGH_RESOURCES
        remedy = "room in one HyperNode: work there ends, or a higher tier is allowed"
        return self._shortage(crew, fitting, Wait(reason, message, remedy, triggers))

    def dead_end(self, wait: Wait) -> Shortage:
        """For pods that fit by counting, and that the nodes would take if there were no bounds."""
        brief = self._brief
        message = (
            "the nodes could take its pods, but Lahar's search finds no HyperNodes that do so "
            "within its network topology and its other rules"
        )
        crew = brief.crews[0] if len(brief.crews) == 1 else brief.whole
        return self._shortage(crew, crew.size - 1, replace(wait, message=message))

    def _gap(self, rooms: Rooms, room_of: Callable[[str], Floats]) -> tuple[Crew, int, str, str]:
        """The crew that does not fit, how many of its pods do, what it needs and what there is."""
        brief, domains = self._brief, self._domains
        homes = brief.open_to(brief.whole)
        cells = domains.cells_in_any(homes)
        for crew in (brief.whole, *(crew for crew, _ in brief.hard_kinds)):
            among = brief.open_to(crew) if crew.part else homes
            for shape, pods in crew.pods.items() if crew.is_hard else ():
                room = domains.sums(rooms[shape] * cells)
                if not (among & (room >= len(pods))).any():
                    best, most = self._best(among, room)
                    needs = f"{_pods(shape, len(pods))} in {_home_of(crew)}"
                    return crew, most, needs, f"{best} has room for {most}"
        for crew, count in brief.hard_kinds:
            best, most = self._best(homes, brief.places_for(crew, rooms))
            if most < count and crew.part:
                needs = f"{plural(count, 'sub-group')} of {plural(crew.size, 'pod')}"
                needs += f" ({crew.part.rule.name}), each in {_home_of(crew)}"
                if brief.whole.is_hard:
                    needs += f", and all in {_home_of(brief.whole)}"
                return crew, crew.size - 1, needs, f"{best} has room for {most} of them"
        whole = brief.whole
        needs = f"all of its {plural(whole.size, 'pod')} in {_home_of(whole)}"
        for name, amount in request_of(self._selection).items():
            best, most = self._best(homes, domains.sums(domains.by_cell(room_of(name))))
            if most < amount:
                wanted, there = format_amount(name, amount), format_amount(name, most)
                return (
                    whole,
                    whole.size - 1,
                    f"{needs}, with {name} {wanted}",
                    f"{best} has {there}",
                )
        return whole, whole.size - 1, needs, "none has room for each of its tasks and sub-groups"

    def _best(self, among: Mask, amounts: Floats) -> tuple[str, int]:
        if not among.any():
            return "none that is sound", 0
        is_most = among & (amounts == amounts[among].max())
        best = int(np.where(is_most, self._domains.tiers, -np.inf).argmax())
        name = self._domains.names[best]
        return f"the roomiest, {name}," if name else "the cluster", int(amounts[best])

    def _fault_in_the_way(self, rooms: Rooms, room_of: Callable[[str], Floats]) -> str:
        brief, domains = self._brief, self._domains
        if not domains.faults:
            return ""
        homes = brief.homes(rooms, despite_faults=True) & self._by_totals(room_of)
        cells = domains.cells_in_any(homes) & (sum(rooms.values()) > 0)
        is_near = domains.sums(cells.astype(float)) > 0
        return next((fault for domain, fault in domains.faults.items() if is_near[domain]), "")

    def _is_only_held(self) -> bool:
        nodes = self._state.nodes

        def if_not_held(shape: Shape, _: int) -> Floats:
            slots = [nodes.vacant(name) // amount for name, amount in shape.request.items()]
            least: Floats = np.min(slots, axis=0)
            return least

        has_cards = any(shape.ask for shape in self._brief.whole.pods)
        is_in_doubt = has_cards or not self._state.holds
        return not is_in_doubt and bool(self._brief.homes(self._rooms(if_not_held)).any())

    def _rooms(self, room_for: Callable[[Shape, int], Floats]) -> Rooms:
        rooms = {}
        for shape, pods in self._brief.whole.pods.items():
            most = most_a_node(pods, self._state.neighbours) * self._placer.eligible_for(shape)
            rooms[shape] = self._domains.by_cell(np.minimum(room_for(shape, len(pods)), most))
        return rooms

    def _by_totals(self, room_of: Callable[[str], Floats]) -> Mask:
        """Shapes that each fit in a domain may not fit there together."""
        domains, enough = self._domains, np.ones(len(self._domains), bool)
        is_mixed = len(self._brief.whole.pods) > 1
        for name, amount in request_of(self._selection).items() if is_mixed else ():
            enough &= domains.sums(domains.by_cell(room_of(name))) >= amount
        return enough

    def _stall(self, reason: Reason, message: str, remedy: str) -> Wait:
        """A change of a HyperNode counts as one of every node."""
        return Wait(reason, message, remedy, (ForNode({}),), stalled=True)

    def _shortage(self, crew: Crew, fitting: int, wait: Wait) -> Shortage:
        batch = next(each for each in self._selection if each.shape is crew.lead)
        too_many = max(len(crew.pods[crew.lead]) - fitting, 1)
        stuck = crew.part if len(crew.anchors) else None
        return Shortage(batch, max(len(self._selection[batch]) - too_many, 0), wait, part=stuck)


def why_unmet(bound: Bound, domains: Domains) -> tuple[str, str] | None:
    """What is wrong, and the remedy, if no HyperNode is such as the bound names."""
    if bound.tier_name and bound.tier_name not in domains.tier_names:
        message = f"no HyperNode has the tierName {bound.tier_name}{_known(domains.tier_names)}"
        return message, "correct highestTierName, or give that name to a tier's HyperNodes"
    if not domains.reach(bound, despite_faults=True).allowed.any():
        return f"no HyperNode is of {bound} or lower", "create HyperNodes, or allow a higher tier"
    return None


def _known(tier_names: Iterable[str]) -> str:
    names = sorted(set(tier_names) - {""})[:_MOST_NAMES]
    return f" (they have {', '.join(names)})" if names else ""


def _one(bound: Bound) -> str:
    return f"one HyperNode of {bound} or lower"


def _home_of(crew: Crew) -> str:
    if not (crew.bound and crew.bound.is_hard):
        return "the cluster"
    beside = f"its sub-group {crew.part}" if crew.part else "its placed pods"
    return f"{_one(crew.bound)} with {beside}" if len(crew.anchors) else _one(crew.bound)


def _pods(shape: Shape, count: int) -> str:
    each = " each" if count > 1 else ""
    return f"{plural(count, 'pod')} with {describe_amounts(shape.request)}{each}"
