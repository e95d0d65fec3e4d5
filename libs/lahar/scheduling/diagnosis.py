"""Turning a failed trial into a reason, and into the changes that are worth another trial."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lahar.api.resources import PODS, Amounts, add, format_amount
from lahar.scheduling.extension_points import Rejection
from lahar.scheduling.placer import Placer
from lahar.scheduling.records import Batch, Pod
from lahar.scheduling.shapes import Shape
from lahar.scheduling.state import ClusterState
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

Selection = Mapping[Batch, Sequence[Pod]]


class Shortage(NamedTuple):
    """Only `fitting` of a batch's selected pods can be placed."""

    batch: Batch
    fitting: int
    wait: Wait


def request_of(selection: Selection) -> Amounts:
    total: Amounts = {}
    for batch, pods in selection.items():
        add(total, batch.shape.request, len(pods))
    return total


class Diagnosis:
    def __init__(self, state: ClusterState, placer: Placer) -> None:
        self._state = state
        self._placer = placer

    def lack_of_nodes(self, selection: Selection) -> Shortage | None:
        """Whether the pods would not fit even if every node were empty."""
        for batch, pods in selection.items():
            shape = batch.shape
            if (fitting := self._slots(shape, if_empty=True)) < len(pods):
                rejected = self._count(self._rejections(shape, if_empty=True))
                message = (
                    f"it needs {_describe(batch, len(pods))}, and even if they were empty "
                    f"{self._the_nodes()} would have room for {fitting}{_listed(rejected)}"
                )
                remedy = f"add nodes for {plural(len(pods) - fitting, 'such pod')}, or ask for less"
                triggers = (ForNode(shape.request),)
                wait = Wait(Reason.DOES_NOT_FIT_CLUSTER, message, remedy, triggers, True, rejected)
                return Shortage(batch, fitting, wait)

        for resource, asked in request_of(selection).items():
            total = self._state.nodes.total.get(resource, 0)
            if asked > total:
                wanted, there = format_amount(resource, asked), format_amount(resource, total)
                message = f"it needs {resource} {wanted}, and {self._the_nodes()} have {there}"
                any_node = tuple(ForNode(batch.shape.request) for batch in selection)
                wait = Wait(Reason.DOES_NOT_FIT_CLUSTER, message, "add nodes", any_node, True)
                return blame(selection, resource, asked - total, wait)
        return None

    def lack_of_room(self, selection: Selection) -> Shortage | None:
        """Whether some batch, even taken alone, does not fit in the room that is free."""
        for batch, pods in selection.items():
            shape = batch.shape
            if (fitting := self._slots(shape, if_empty=False)) < len(pods):
                trigger = ForRoom(shape.constraints, shape.request, len(pods) - fitting)
                rejections = self._rejections(shape, if_empty=False)
                return self._no_room(batch, len(pods), fitting, rejections, [trigger])
        return None

    def dead_end(self, selection: Selection, batch: Batch, fitting: int) -> Shortage:
        """Why a pod found no node. Ask inside the trial, while its gang's other pods are placed."""
        neighbours, pods = self._state.neighbours, selection[batch]
        rejections = self._rejections(batch.shape, if_empty=False)
        rejections += self._placer.rejections_by_neighbours(pods[fitting], len(pods) - fitting)
        # With more room anywhere, or other neighbours, the earlier pods might have left it a node.
        triggers: list[Trigger] = [
            ForRoom(each.shape.constraints, each.shape.request, 1) for each in selection
        ]
        if neighbours.tallies:
            all_pods = (pod for each in selection.values() for pod in each)
            triggers += map(ForNeighbours, set().union(*map(neighbours.matchers_around, all_pods)))
        return self._no_room(batch, len(pods), fitting, rejections, triggers)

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
        wait = Wait(Reason.NOT_ENOUGH_RESOURCES, message, remedy, tuple(triggers), False, rejected)
        return Shortage(batch, fitting, wait)

    def _slots(self, shape: Shape, *, if_empty: bool) -> int:
        slots = self._state.nodes.slots(shape.request, if_empty=if_empty)
        if shape.ports:
            slots = np.minimum(slots, 1)
        return int(slots.sum(where=self._placer.rankings.eligibility(shape.constraints).mask))

    def _rejections(self, shape: Shape, *, if_empty: bool) -> list[Rejection]:
        nodes = self._state.nodes
        eligibility = self._placer.rankings.eligibility(shape.constraints)
        rejections = list(eligibility.rejections)
        for resource, amount in shape.request.items():
            room = nodes.allocatable(resource) if if_empty else nodes.free(resource)
            cause = "no pod slot" if resource == PODS else f"too little {resource}"
            rejections.append(Rejection(cause, eligibility.mask & (room < amount)))
        return rejections

    def _count(self, rejections: Iterable[Rejection]) -> dict[str, int]:
        exists = self._state.nodes.exists
        counts = {each.cause: int(np.count_nonzero(each.nodes & exists)) for each in rejections}
        return {cause: count for cause, count in counts.items() if count}

    def _the_nodes(self) -> str:
        return f"the cluster's {plural(self._state.nodes.count, 'node')}"


def blame(selection: Selection, resource: str, excess: int, wait: Wait) -> Shortage:
    """Put an excess of a resource down to the batch whose pods ask for the most of it."""
    batch = max(selection, key=lambda each: each.shape.request.get(resource, 0))
    too_many = -(-excess // batch.shape.request[resource])
    return Shortage(batch, max(len(selection[batch]) - too_many, 0), wait)


def _describe(batch: Batch, count: int) -> str:
    of_role = f" of the task {batch.role}" if batch.role else ""
    each = " each" if count > 1 else ""
    return f"{plural(count, 'pod')}{of_role} with {describe_amounts(batch.shape.request)}{each}"


def _listed(rejected: Mapping[str, int]) -> str:
    causes = "; ".join(f"{plural(count, 'node')}: {cause}" for cause, count in rejected.items())
    return f" ({causes})" if causes else ""
