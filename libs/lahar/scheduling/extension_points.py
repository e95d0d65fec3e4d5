"""What a plugin may do. It implements any of these, and has no base class.

A plugin is a class that is called with its `Arguments`. It may also have these attributes:
`pod_annotations`, the keys that it wants in `Constraints.annotations`; and `enforces`, the rules
that it stands for.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol, runtime_checkable

from lahar.api.resources import Amounts
from lahar.scheduling.arrays import Floats, Mask
from lahar.scheduling.nodes import NodeColumns, NodeUsage
from lahar.scheduling.records import Gang, Need, Pod, Queue
from lahar.scheduling.shapes import Constraints, Shape
from lahar.scheduling.state import ClusterState
from lahar.scheduling.waits import Wait


class Rule(StrEnum):
    """Something in a manifest that only a plugin enforces."""

    GANG = "its gang minimum"
    NODE_AFFINITY = "its node selector or node affinity"
    POD_AFFINITY = "its pod affinity or anti-affinity"
    SPREAD = "its topology spread constraints"
    VOLUME_ZONES = "its volumes' zone labels"
    ATTACH_LIMITS = "its nodes' limits on attached volumes"


class Rejection(NamedTuple):
    """The nodes that one cause rules out. The cause follows "3 nodes:" in a message."""

    cause: str
    nodes: Mask


class Limit(NamedTuple):
    """A bound on a queue's total. A queue that holds none of a resource may pass a `soft` one."""

    name: str
    amounts: Amounts
    soft: bool = False


@dataclass(frozen=True, slots=True)
class Candidate:
    """A pod that is about to be placed."""

    pod: Pod
    to_come: Mapping[Shape, int]  # The pods of this trial that have no node yet, with this one.
    eligible: Mask  # The nodes that pass every NodeFilter.


@runtime_checkable
class CycleObserver(Protocol):
    def open_cycle(self, state: ClusterState) -> None:
        """Called before a cycle in which the totals of nodes or queues may have changed."""


@runtime_checkable
class QueueOrder(Protocol):
    def queue_key(self, queue: Queue) -> tuple[float, ...]:
        """Lowest first."""


@runtime_checkable
class GangOrder(Protocol):
    def gang_key(self, gang: Gang, state: ClusterState) -> float:
        """Lowest first. It is asked again only when the gang changes."""


@runtime_checkable
class PodOrder(Protocol):
    def pod_key(self, pod: Pod) -> float:
        """Lowest first."""


@runtime_checkable
class Readiness(Protocol):
    release_after: float

    def need_of(self, gang: Gang) -> Need: ...


@runtime_checkable
class Gatekeeper(Protocol):
    def keep_back(self, gang: Gang, state: ClusterState) -> Wait | None:
        """It must answer alike for gangs of the same queue, priority and minResources."""


@runtime_checkable
class QueueLimiter(Protocol):
    def limits(self, queue: Queue) -> Iterable[Limit]: ...


@runtime_checkable
class VictimVeto(Protocol):
    def spares(self, pod: Pod) -> bool: ...


@runtime_checkable
class NodeFilter(Protocol):
    def reject(self, constraints: Constraints, nodes: NodeColumns) -> Iterable[Rejection]:
        """It must not read usage: the answer is kept until a node changes."""


@runtime_checkable
class NodePreference(Protocol):
    def prefer(self, shape: Shape, nodes: NodeColumns) -> Floats | float:
        """A score that does not depend on usage. It is kept until a node changes."""


@runtime_checkable
class NodeScorer(Protocol):
    def score(self, shape: Shape, nodes: NodeUsage) -> Floats | float:
        """Each node's score must depend on that node alone: only touched rows are asked again."""


@runtime_checkable
class NeighbourFilter(Protocol):
    def reject_near(self, candidate: Candidate, state: ClusterState) -> Iterable[Rejection]:
        """Asked for each pod that has affinity or spread rules, or is the subject of one."""


@runtime_checkable
class NeighbourScorer(Protocol):
    def score_near(self, pod: Pod, feasible: Mask, state: ClusterState) -> Floats | float:
        """Asked for the same pods as NeighbourFilter."""
