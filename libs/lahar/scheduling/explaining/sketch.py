"""A gang and the nodes as they might be. They are changed in place, and put back exactly."""

from dataclasses import replace

from lahar.api.names import HOSTNAME
from lahar.api.node_terms import NODE_NAME
from lahar.api.resources import Amounts, add
from lahar.scheduling.cards import NO_CARDS
from lahar.scheduling.explaining.inquiry import Inquiry
from lahar.scheduling.nodes import NodeColumns, NodeSpec
from lahar.scheduling.records import Batch, Gang, Group
from lahar.scheduling.selection import request_of
from lahar.scheduling.shapes import Shape


class GangSketch:
    """Set `cuts` and `caps`, and `draw`. Call `erase` at the end."""

    def __init__(self, inquiry: Inquiry) -> None:
        self.cuts: dict[str, int] = {}  # Of its minimum, by task. "" is no task in particular.
        self.caps: Amounts = {}  # On each pod's request.
        self._trials = inquiry.engine.trials
        self._nodes = inquiry.engine.state.nodes
        self._gang = gang = inquiry.gang
        self._queue = inquiry.queue
        self._group, self._batches = gang.group, gang.batches
        self._claimed: Amounts = gang.claim.demand if gang.claim else {}
        self._counted = self._claimed

    def draw(self) -> None:
        gang = self._gang
        self._reshape()
        # A gang that cannot run has no part in its queue's demand, but this one would.
        self._count_as_demand(_demand_of(gang, self._nodes))
        gang.group = self._group
        if self._group and (any(self.cuts.values()) or self.caps):
            gang.group = group = self._lowered(self._group)
            asked = request_of(self._trials.selection_for(gang) or {})
            stated = group.min_resources.items()
            group.min_resources = {name: min(n, asked.get(name, n)) for name, n in stated}

    def erase(self) -> None:
        self.caps = {}
        self._reshape()
        self._gang.group, self._gang.batches = self._group, self._batches
        self._count_as_demand(self._claimed)
        for batch in self._batches.values():
            batch.is_sorted &= not batch.shape.has_claims  # A trial reorders such pods.

    def _lowered(self, group: Group) -> Group:
        by_role = {role: n - self.cuts.get(role, 0) for role, n in group.role_minimums.items()}
        total = group.min_member - sum(self.cuts.values())
        return replace(group, min_member=total, role_minimums=by_role)

    def _reshape(self) -> None:
        batches = self._gang.batches = {}
        for batch in self._batches.values():
            shape = self._capped(batch.shape)
            batches[batch.role, shape] = Batch(batch.role, shape, batch.pods, batch.is_sorted)
            if next(iter(batch.pods.values())).shape is not shape:
                for pod in batch.pods.values():
                    pod.shape = shape

    def _capped(self, shape: Shape) -> Shape:
        request = {name: min(n, self.caps.get(name, n)) for name, n in shape.request.items()}
        return shape if request == shape.request else replace(shape, request=request)

    def _count_as_demand(self, demand: Amounts) -> None:
        if demand != self._counted:
            add(self._queue.demand, demand)
            add(self._queue.demand, self._counted, -1)
            self._counted = demand


class NodeSketch:
    """Set `counts` and `draw`. Call `erase` at the end.

    Invariant: rows are given back in the reverse order of their taking. Rows break ties, so the
    next real node must get the row that it would have got anyway.
    """

    def __init__(self, nodes: NodeColumns) -> None:
        self.models: dict[str, NodeSpec] = {}  # By the name of the node that each is like.
        self.counts: dict[str, int] = {}
        self._nodes = nodes
        self._added: list[str] = []  # Their models.

    def draw(self) -> int:
        """Returns how many nodes came or went."""
        added = self._added
        wanted = [model for model, count in self.counts.items() for _ in range(count)]
        pairs = enumerate(zip(added, wanted, strict=False))
        kept = next((n for n, (one, other) in pairs if one != other), min(len(added), len(wanted)))
        moves = len(added) + len(wanted) - 2 * kept
        while len(added) > kept:
            added.pop()
            self._nodes.set_node(_name_of(len(added)), None)
        for model in wanted[kept:]:
            name, spec = _name_of(len(added)), self.models[model]
            own = {key: name for key in (HOSTNAME, NODE_NAME) if key in spec.labels}
            row = self._nodes.set_node(
                name, NodeSpec(spec.allocatable, spec.labels | own, spec.taints)
            )
            cards = self._nodes.cards
            cards.stock(row, cards.inventories.get(self._nodes.row_for(model), NO_CARDS))
            added.append(model)
        return moves

    def erase(self) -> None:
        self.counts = {}
        self.draw()


def _name_of(number: int) -> str:
    """No real node has a space in its name."""
    return f"new node {number}"


def _demand_of(gang: Gang, nodes: NodeColumns) -> Amounts:
    demand: Amounts = {}
    for batch in gang.batches.values():
        add(demand, nodes.least_request(batch.shape), len(batch.pods))
    return demand
