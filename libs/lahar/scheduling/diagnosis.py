"""Turning a failed trial into a reason, and into the changes that are worth another trial."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lahar.api.affinity import Pull
from lahar.api.resources import PODS, format_amount
from lahar.scheduling.arrays import Floats
from lahar.scheduling.extension_points import Rejection, Rule
from lahar.scheduling.nodes import NodeUsage
from lahar.scheduling.placer import Placer, without
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Batch, Pod
from lahar.scheduling.selection import Selection, Shortage, blame, is_confined, request_of
from lahar.scheduling.shapes import Shape
from lahar.scheduling.state import ClusterState
from lahar.scheduling.topology.shortfall import Shortfall
from lahar.scheduling.transaction import Transaction
from lahar.scheduling.waits import (
    ForNeighbours,
    ForNode,
    ForRoom,
    Reason,
    Trigger,
    Wait,
    describe_amounts,
    plural,
)

HELD_FOR_ANOTHER = "held for another job"


class Diagnosis:
    def __init__(self, state: ClusterState, policy: Policy, placer: Placer) -> None:
        self._minds_affinity = Rule.POD_AFFINITY not in policy.unenforced
        self._usage_filters = policy.usage_filters
        self._state = state
        self._placer = placer

    def lack_of_nodes(self, selection: Selection) -> Shortage | None:
        """Whether the pods would not fit even if every node were empty."""
        shortfall = self._shortfall(selection)
        if shortfall and (shortage := shortfall.lack_of_domains()):
            return shortage
        for batch, pods in selection.items():
            shape = batch.shape
            if (fitting := self._slots(shape, len(pods), if_empty=True)) < len(pods):
                rejected = self._count(self._rejections(shape, if_empty=True))
                message = (
                    f"it needs {_describe(batch, len(pods))}, and even if they were empty "
                    f"{self._the_nodes()} would have room for {fitting}{_listed(rejected)}"
                )
                remedy = f"add nodes for {plural(len(pods) - fitting, 'such pod')}, or ask for less"
                triggers = (ForNode(shape.request),)
                wait = Wait(Reason.DOES_NOT_FIT_CLUSTER, message, remedy, triggers, True, rejected)
                return Shortage(batch, fitting, wait)
            if self._minds_affinity and (shortage := self._lack_of_company(selection, batch)):
                return shortage

        for resource, asked in request_of(selection).items():
            total = self._state.nodes.total.get(resource, 0)
            if asked > total:
                wanted, there = format_amount(resource, asked), format_amount(resource, total)
                message = f"it needs {resource} {wanted}, and {self._the_nodes()} have {there}"
                any_node = tuple(ForNode(batch.shape.request) for batch in selection)
                wait = Wait(Reason.DOES_NOT_FIT_CLUSTER, message, "add nodes", any_node, True)
                return blame(selection, resource, asked - total, wait)
        return shortfall.lack_of_nodes() if shortfall else None

    def lack_of_room(self, selection: Selection) -> Shortage | None:
        """Whether some batch, even taken alone, does not fit in the room that is free."""
        for batch, pods in selection.items():
            shape = batch.shape
            if (fitting := self._slots(shape, len(pods), if_empty=False)) < len(pods):
                trigger = ForRoom(shape.constraints, shape.request, len(pods) - fitting)
                rejections = self._rejections(shape, if_empty=False)
                return self._no_room(batch, len(pods), fitting, rejections, [trigger])
        shortfall = self._shortfall(selection)
        return shortfall.lack_of_room() if shortfall else None

    def no_arrangement(self, selection: Selection) -> Shortage:
        remedy = "room in more HyperNodes: work there ends, or a higher tier is allowed"
        wait = Wait(Reason.NOT_ENOUGH_RESOURCES, "", remedy, tuple(self._any_change(selection)))
        return Shortfall(selection, self._state, self._placer).dead_end(wait)

    def dead_end(
        self, selection: Selection, batch: Batch, fitting: int, transaction: Transaction
    ) -> Shortage:
        """Why a pod found no node. Ask inside the trial, while its gang's other pods are placed."""
        pods = selection[batch]
        rejections = self._rejections(batch.shape, if_empty=False)
        rejections += self._placer.rejections_for(pods[fitting], transaction)
        triggers = self._any_change(selection)
        if batch.shape.has_claims and (wait := self._lack_of_reach(pods[fitting])):
            # Room is of use only to a pod that was passed over, or that went before this one.
            if not fitting and len(pods) == sum(len(each.pods) for each in selection):
                triggers = [each for each in triggers if not isinstance(each, ForRoom)]
            return Shortage(batch, fitting, replace(wait, triggers=(*wait.triggers, *triggers)))
        return self._no_room(batch, len(pods), fitting, rejections, triggers)

    def if_never_packed(
        self, selection: Selection, order: Sequence[Batch], dead_end: Shortage
    ) -> Shortage:
        """Mark a dead end as stalled, if the pods cannot be packed on empty nodes either."""
        nodes = self._state.nodes
        room = {name: nodes.allocatable(name).copy() for name in request_of(selection)}
        for batch in order:
            request, count = batch.shape.request, len(selection[batch])
            slots = np.floor(np.min([room[name] / n for name, n in request.items()], axis=0))
            slots *= self._placer.rankings.eligibility(batch.shape.constraints).mask
            if slots.sum() < count:
                parts = "; ".join(_describe(each, len(selection[each])) for each in selection)
                wait = replace(
                    dead_end.wait,
                    reason=Reason.DOES_NOT_FIT_CLUSTER,
                    message="each of its tasks fits, but Lahar's greedy search finds no way to "
                    f"pack them together, even on empty nodes ({parts})",
                    remedy="add a node, or steer its tasks to nodes with selectors",
                    stalled=True,
                )
                return dead_end._replace(wait=wait)
            taken = np.diff(np.minimum(slots.cumsum(), count), prepend=0)
            for name, amount in request.items():
                room[name] -= taken * amount
        return dead_end

    def _any_change(self, selection: Selection) -> list[Trigger]:
        """With more room anywhere, or other neighbours, a greedy search might end otherwise."""
        neighbours = self._state.neighbours
        triggers: list[Trigger] = [
            ForRoom(each.shape.constraints, each.shape.request, 1) for each in selection
        ]
        if neighbours.tallies:
            all_pods = (pod for each in selection.values() for pod in each)
            triggers += map(ForNeighbours, set().union(*map(neighbours.matchers_around, all_pods)))
        for each in selection:
            if each.shape.has_claims:
                triggers += self._state.volumes.triggers_for(each.pods.values())
        return triggers

    def _shortfall(self, selection: Selection) -> Shortfall | None:
        return Shortfall(selection, self._state, self._placer) if is_confined(selection) else None

    def _lack_of_reach(self, pod: Pod) -> Wait | None:
        """Whether the pod's claims would leave it no node however much other work ended."""
        rejections = self._rejections(pod.shape, if_empty=True)
        rejections += self._placer.volume_filters.out_of_reach(pod)
        if without(self._state.nodes.exists, rejections).any():
            return None
        rejected = self._count(rejections)
        message = (
            f"none of {self._the_nodes()} could take the pod {pod.key} with its volumes, "
            f"even if they were empty{_listed(rejected)}"
        )
        remedy = "add a node that its volumes reach, or storage for the nodes that it may use"
        triggers = (ForNode(pod.shape.request),)
        return Wait(Reason.DOES_NOT_FIT_CLUSTER, message, remedy, triggers, True, rejected)

    def _lack_of_company(self, selection: Selection, batch: Batch) -> Shortage | None:
        """Whether the batch's affinity could not be met however much other work ended."""
        nodes, neighbours, pods = self._state.nodes, self._state.neighbours, selection[batch]
        for term in batch.shape.terms:
            key, fitting, rejected = term.topology_key, len(pods), {}
            if term.pull is Pull.MUST_AVOID and all(neighbours.matches(term.pods, p) for p in pods):
                slots = self._slots_by_node(batch.shape, len(pods), if_empty=True)
                by_domain = np.bincount(nodes.label(key).codes, slots)
                fitting = int(by_domain[0] + np.count_nonzero(by_domain[1:]))
                why = f"its pod anti-affinity allows one for each {key}, so {fitting} in all"
                remedy = f"add nodes with other values of {key}, or relax the rule"
            elif term.pull is Pull.MUST_JOIN and not neighbours.tallies[term.pods].present:
                own = (pod for each in selection.values() for pod in each)
                fitting *= any(neighbours.matches(term.pods, pod) for pod in own)
                why = f"no placed pod matches its pod affinity on {key}"
                remedy = "start a pod that the rule selects"
                rejected = {f"against its pod affinity on {key}": nodes.count}
            if fitting < len(pods):
                message = f"it needs {_describe(batch, len(pods))}, and {why}"
                triggers = (ForNeighbours(term.pods),)
                wait = Wait(Reason.DOES_NOT_FIT_CLUSTER, message, remedy, triggers, True, rejected)
                return Shortage(batch, fitting, wait)
        return None

    def _no_room(
        self,
        batch: Batch,
        count: int,
        fitting: int,
        rejections: Iterable[Rejection],
        triggers: Iterable[Trigger],
    ) -> Shortage:
        rejected = self._count(rejections)
        message = (
            f"it needs {_describe(batch, count)}, and {self._the_nodes()} can take {fitting} now"
            f"{_listed(rejected)}"
        )
        remedy = (
            f"room for {plural(count - fitting, 'more such pod')}: work ends, or nodes are added"
        )
        is_held = fitting + rejected.get(HELD_FOR_ANOTHER, 0) >= count
        reason = Reason.ROOM_HELD if is_held else Reason.NOT_ENOUGH_RESOURCES
        wait = Wait(reason, message, remedy, tuple(triggers), False, rejected)
        return Shortage(batch, fitting, wait)

    def _slots(self, shape: Shape, most: int, *, if_empty: bool) -> int:
        return int(self._slots_by_node(shape, most, if_empty=if_empty).sum())

    def _slots_by_node(self, shape: Shape, most: int, *, if_empty: bool) -> Floats:
        slots = self._state.nodes.room_for(shape, most, if_empty=if_empty)
        slots *= self._placer.rankings.eligibility(shape.constraints).mask
        return np.minimum(slots, 1) if shape.ports else slots

    def _rejections(self, shape: Shape, *, if_empty: bool) -> list[Rejection]:
        nodes = self._state.nodes
        eligibility = self._placer.rankings.eligibility(shape.constraints)
        rejections = list(eligibility.rejections)
        roomy, is_held = eligibility.mask, np.zeros(nodes.size, bool)
        for resource, amount in shape.request.items():
            room = nodes.allocatable(resource) if if_empty else nodes.vacant(resource)
            cause = "no pod slot" if resource == PODS else f"too little {resource}"
            rejections.append(Rejection(cause, eligibility.mask & (room < amount)))
            roomy = roomy & (room >= amount)
            if self._state.holds and not if_empty:
                is_held |= nodes.free(resource) < amount
        if shape.ask:
            lacks_card = roomy & (nodes.cards.counts(shape.ask, 1, if_empty=if_empty) < 1)
            for row in () if if_empty else self._state.holds.on_row:
                if lacks_card[row] and nodes.cards.serves_but_for_holds(shape.ask, row):
                    lacks_card[row], is_held[row] = False, True
            cause = "no card that suits it" if if_empty else "no card with room for it"
            rejections.append(Rejection(cause, lacks_card))
            roomy = roomy & ~lacks_card
        rejections.append(Rejection(HELD_FOR_ANOTHER, roomy & is_held))
        for usage_filter in () if if_empty else self._usage_filters:
            cause, rejected = usage_filter.reject_used(
                shape, NodeUsage(nodes, slice(None), shape.request)
            )
            rejections.append(Rejection(cause, roomy & rejected))
        return rejections

    def _count(self, rejections: Iterable[Rejection]) -> dict[str, int]:
        exists = self._state.nodes.exists
        counts = {each.cause: int(np.count_nonzero(each.nodes & exists)) for each in rejections}
        return {cause: count for cause, count in counts.items() if count}

    def _the_nodes(self) -> str:
        return f"the cluster's {plural(self._state.nodes.count, 'node')}"


def _describe(batch: Batch, count: int) -> str:
    of_role = f" of the task {batch.role}" if batch.role else ""
    each = " each" if count > 1 else ""
    ports = "".join(f", host port {port.port}" for port in batch.shape.ports)
    wants = describe_amounts(batch.shape.request) + ports
    return f"{plural(count, 'pod')}{of_role} with {wants}{each}"


def _listed(rejected: Mapping[str, int]) -> str:
    causes = "; ".join(f"{plural(count, 'node')}: {cause}" for cause, count in rejected.items())
    return f" ({causes})" if causes else ""
