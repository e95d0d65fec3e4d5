"""nodegroup: a queue's pods go only to the groups of nodes that its affinity names."""

from collections.abc import Iterator
from typing import NamedTuple

from lahar.api.affinity import PREFERRED, REQUIRED
from lahar.api.changes import Change
from lahar.api.errors import shorten
from lahar.api.kinds import QUEUE
from lahar.api.names import ROOT_QUEUE
from lahar.api.objects import Json
from lahar.api.queues import parent_of
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats
from lahar.scheduling.extension_points import Rejection
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.shapes import Constraints, Shape
from lahar.scheduling.state import ClusterState

NODE_GROUP = "volcano.sh/nodegroup-name"
_Groups = frozenset[str]


class _Affinity(NamedTuple):
    required: _Groups = frozenset()
    preferred: _Groups = frozenset()
    forbidden: _Groups = frozenset()
    last_resorts: _Groups = frozenset()  # As Volcano documents, these are never forbidden.

    def score(self, group: str) -> float:
        if group in self.last_resorts:
            return -1
        return MAX_SCORE * ((group in self.required) + (group in self.preferred) / 2)


class _Terms(NamedTuple):
    affinity: _Affinity | None = None  # An empty one is not inherited over.
    parent: str = ROOT_QUEUE


_NO_TERMS = _Terms()


class NodeGroups:
    kinds = frozenset({QUEUE})
    minds_queues = True

    def __init__(self, arguments: Arguments) -> None:
        self._is_strict = arguments.flag("strict", True)
        self._inherits = arguments.hierarchy
        self._terms: dict[str, _Terms] = {}

    def observe(self, change: Change, state: ClusterState) -> None:
        before = self._terms.pop(change.key, _NO_TERMS)
        if not change.deleted:
            parent = parent_of(change.object) if self._inherits else ROOT_QUEUE
            self._terms[change.key] = _Terms(_read_affinity(change.object), parent)
        if self._terms.get(change.key, _NO_TERMS) != before:
            state.reconsider_nodes()

    def reject(self, constraints: Constraints, nodes: NodeColumns) -> Iterator[Rejection]:
        owner, affinity = self._affinity_of(constraints.queue)
        queue = f"the queue {owner}"
        if owner != constraints.queue:
            queue += f" (which {constraints.queue} inherits from)"
        groups = nodes.label(NODE_GROUP)
        if any(affinity):
            forbidden = affinity.forbidden - affinity.last_resorts
            named = affinity.required | affinity.preferred | affinity.last_resorts
            cause = f"in a group that the nodeGroupAntiAffinity of {queue} forbids"
            yield Rejection(f"{cause}: {_listed(forbidden)}", groups.holding(forbidden))
            cause = f"outside the groups that the nodeGroupAffinity of {queue} allows"
            outside = ~groups.holding(named | forbidden)
            yield Rejection(f"{cause}: {_listed(named - forbidden)}", outside)
        elif self._is_strict:
            cause = f"{queue} has no nodeGroupAffinity, and nodegroup is strict"
            yield Rejection(cause, nodes.exists)
        else:
            cause = f"in a node group, and {queue} has no nodeGroupAffinity"
            yield Rejection(cause, groups.codes > 0)

    def prefer(self, shape: Shape, nodes: NodeColumns) -> Floats:
        _, affinity = self._affinity_of(shape.constraints.queue)
        return nodes.label(NODE_GROUP).measured(affinity.score)

    def _affinity_of(self, queue: str) -> tuple[str, _Affinity]:
        """With the queue that states it."""
        name, seen = queue, set()
        while name not in seen:  # Root is its own parent, so a cycle ends as a whole line does.
            seen.add(name)
            affinity, parent = self._terms.get(name, _NO_TERMS)
            if affinity is not None:
                return name, affinity
            name = parent if self._inherits else name
        return queue, _Affinity()


def _read_affinity(queue: Json) -> _Affinity | None:
    given = queue.get("spec", {}).get("affinity")
    if given is None:
        return None
    rules = (given.get(field, {}) for field in ("nodeGroupAffinity", "nodeGroupAntiAffinity"))
    return _Affinity(
        *(frozenset(rule.get(kind, ())) for rule in rules for kind in (REQUIRED, PREFERRED))
    )


def _listed(groups: _Groups) -> str:
    return shorten(", ".join(sorted(groups))) or "none"
