"""What a plugin may do. It implements any of these, and has no base class.

A plugin is a class that is called with its `Arguments`. It may also have these attributes:
`pod_annotations`, the keys that it wants in `Constraints.annotations`; `minds_queues`, if it wants
`Constraints.queue`; `enforces`, the rules that it stands for; `for_batch_only`, if the agent
scheduler cannot run it; `makes_requests`, if it may block; and `load_period`, if it reads the
nodes' measured load.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol, runtime_checkable

from lahar.api.changes import Change
from lahar.api.devices.cards import Ask, Deck, Hand
from lahar.api.resources import Amounts
from lahar.scheduling.arrays import Floats, Mask
from lahar.scheduling.nodes import NodeColumns, NodeUsage
from lahar.scheduling.records import Gang, Limit, Need, Pod, Queue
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
    TOPOLOGY = "its network topology"
    CARDS = "its shares of cards"
    NUMA = "its NUMA topology policy"


class Rejection(NamedTuple):
    """The nodes that one cause rules out. The cause follows "3 nodes:" in a message."""

    cause: str
    nodes: Mask


class Budget(NamedTuple):
    """How many more of some pods may be evicted."""

    name: str
    allowed: int


class Bid(NamedTuple):
    """What a gang would reclaim."""

    queue: Queue
    asked: Amounts
    scarce: frozenset[str]  # The resources that it finds too little of.
    is_return: bool  # It has been evicted itself.


@dataclass(frozen=True, slots=True)
class Candidate:
    """A pod that is about to be placed."""

    pod: Pod
    to_come: Mapping[Shape, int]  # The pods of this trial that have no node yet, with this one.
    eligible: Mask  # The nodes that pass every NodeFilter.


@runtime_checkable
class CycleObserver(Protocol):
    def open_cycle(self, state: ClusterState) -> None:
        """Called before a cycle in which the totals of nodes or queues may have changed.

        `state.openings.queues` has the queues that did. Add those whose limits or keys you change.
        """


@runtime_checkable
class Watcher(Protocol):
    kinds: frozenset[str]

    def observe(self, change: Change, state: ClusterState) -> None:
        """Called once the state has taken the change in.

        If an answer of the plugin's changes, it must say so: by `state.reconsider_nodes()`, by
        putting a gang in `state.unsorted_gangs`, or by setting `state.openings.amounts_moved`.
        """


@runtime_checkable
class Timed(Protocol):
    def tick(self, state: ClusterState, now: float) -> float | None:
        """Called before every cycle, and may act as a Watcher. Returns when it needs the next."""


@runtime_checkable
class QueueBranches(Protocol):
    def branches_of(self, queue: Queue) -> Sequence[Hashable]:
        """The groups that it is in, the widest first. Groups take turns, and then their members."""

    def branches_under(self, parent: Queue) -> Iterable[Hashable]:
        """The groups whose keys move with that queue's amounts, though it is not in them."""

    def branch_key(self, branch: Hashable) -> tuple[float, ...]:
        """Lowest first. It is compared with the `queue_key` of a queue that stands beside it."""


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
        """It must answer alike for gangs of the same namespace, queue, priority and minResources.

        One that does not has a method `entry_key(gang)`, equal for the gangs that it answers alike.
        """


@runtime_checkable
class GangCheck(Protocol):
    def fault_in(self, gang: Gang) -> str | None:
        """What is wrong with a gang that has yet to start. Asked again only when it changes."""


@runtime_checkable
class StartJudge(Protocol):
    def refuse_start(self, gang: Gang, pods: Sequence[Pod], state: ClusterState) -> Wait | None:
        """Asked before each trial of these pods. With one, no gang shares another's refusal."""


@runtime_checkable
class QueueLimiter(Protocol):
    def limits(self, queue: Queue) -> Iterable[Limit]: ...


@runtime_checkable
class VictimVeto(Protocol):
    def spared_until(self, pod: Pod) -> float:
        """Infinity for a pod that is never evicted, and 0 for one that may be."""


@runtime_checkable
class VictimBudget(Protocol):
    def budgets_of(self, pod: Pod, state: ClusterState) -> Iterable[Budget]:
        """Each must have allowed for the pods in `state.leaving`."""


@runtime_checkable
class VictimJudge(Protocol):
    def refuse_victims(
        self, action: str, claimant: Gang, victims: Sequence[Pod], state: ClusterState
    ) -> Iterable[Pod]:
        """Asked about a finished search, which is then run again without those that it names."""


@runtime_checkable
class Reclaimer(Protocol):
    """Its answers must follow the queues' amounts as they are now, which a search changes."""

    def entitles(self, bid: Bid) -> bool: ...

    def has_borrowed(self, queue: Queue, request: Amounts, bid: Bid) -> bool:
        """Whether the queue is above its share, in a way that evicting that much would mend."""


@runtime_checkable
class Shuffler(Protocol):
    def misplaced(self, state: ClusterState, now: float) -> Iterable[tuple[Pod, str]]:
        """The pods that it wants evicted now, each with the cause. Asked in every cycle."""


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
class NeighbourhoodScorer(Protocol):
    def score_neighbourhoods(self, shape: Shape, nodes: NodeColumns) -> Floats | None:
        """A score for each node that depends on other nodes, or None. It is never kept.

        It is asked once for up to 16 like pods, and not for pods that keep to a domain.
        """


@runtime_checkable
class DomainScorer(Protocol):
    """With one in the config, the engine enforces `networkTopology`."""

    def score_domains(self, shape: Shape, nodes: NodeColumns) -> Floats | None:
        """For each of `nodes.domains`, to choose between equally tight fits. None: do not pack."""


@runtime_checkable
class UsageFilter(Protocol):
    def reject_used(self, shape: Shape, nodes: NodeUsage) -> Rejection:
        """As for a NodeScorer, each node's answer must depend on that node alone."""


@runtime_checkable
class CardDealer(Protocol):
    """It gives nodes their cards with `state.stock_cards`. The engine counts the shares.

    Answers are kept for each ask and deck. Call `state.reconsider_cards()` if they would change.
    """

    def deals(self, ask: Ask) -> bool:
        """Whether the ask's family is switched on. The answer must never change."""

    def hands(self, ask: Ask, deck: Deck) -> Iterable[Hand]:
        """The ways to serve the ask, best first. Of those that differ only by like cards, one."""

    def score_hand(self, deck: Deck, hand: Hand) -> float:
        """What the node's best hand adds to its score."""


@runtime_checkable
class HandChooser(Protocol):
    def choose_hand(
        self, shape: Shape, row: int, hands: Sequence[Hand], nodes: NodeColumns
    ) -> Hand:
        """Asked once the node is chosen, if there are several. The pod is not yet charged."""


@runtime_checkable
class PodJudge(Protocol):
    def concerns(self, pod: Pod) -> bool:
        """Whether to ask NeighbourFilters and NeighbourScorers about it, and its batch."""


@runtime_checkable
class NeighbourFilter(Protocol):
    def reject_near(self, candidate: Candidate, state: ClusterState) -> Iterable[Rejection]:
        """Asked for each pod that has affinity or spread rules, or is the subject of one."""


@runtime_checkable
class NeighbourScorer(Protocol):
    def score_near(self, pod: Pod, feasible: Mask, state: ClusterState) -> Floats | float:
        """Asked for the same pods as NeighbourFilter."""
