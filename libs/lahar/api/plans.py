"""What a scheduler proposes, and what the binder answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from lahar.api.devices.cards import Grant, Inventory
from lahar.api.holds import Hold

# On Kubernetes: how long room is kept for a new pod that the mirror has not shown.
RESERVATION_SECONDS = 30.0


@dataclass(slots=True)
class Placement:
    pod: str
    uid: str
    node: str
    fallback_nodes: Sequence[str] = ()
    grant: Grant | None = None  # With one, there is no node to fall back on.


@dataclass(slots=True)
class Eviction:
    pod: str
    uid: str
    cause: str


@dataclass(slots=True)
class Plan:
    """Committed whole or not at all. `group` is empty for a pod that has no PodGroup."""

    id: str
    queue: str
    group: str = ""
    group_uid: str = ""
    group_generation: int = 0
    placements: Sequence[Placement] = ()
    evictions: Sequence[Eviction] = ()
    # The key of the hold that this plan ends, and the one that takes its place, if any does.
    holder: str = ""
    hold: Hold | None = None
    passes: Sequence[str] = ()  # The keys of others' holds, whose room it may use.
    # By node, the cards that its grants and its claim are on. Not all can be read from a Node.
    cards: Mapping[str, Inventory] | None = None


@dataclass(slots=True)
class NewPods:
    """Like pods that exist only once they are placed. Each is committed on its own."""

    queue: str
    template: bytes  # The admitted pod as JSON, with no name.
    placements: list[Placement]
    place_by: Sequence[float] = ()  # If given: for each, the time from which it is not created.
    cards: Mapping[str, Inventory] | None = None  # As a plan's.


class Conflict(StrEnum):
    FENCED = "fenced"  # The proposer's epoch or lease has ended.
    GROUP_CHANGED = "group-changed"
    POD_EXISTS = "pod-exists"  # A new pod's name is taken.
    POD_GONE = "pod-gone"
    POD_PLACED = "pod-placed"
    QUEUE_CLOSED = "queue-closed"
    QUEUE_FULL = "queue-full"
    NODE_CHANGED = "node-changed"
    NODE_FULL = "node-full"
    CARD_FULL = "card-full"  # The subject is its node.
    NODE_HELD = "node-held"
    QUEUE_HELD = "queue-held"
    EVICTIONS_UNSEEN = "evictions-unseen"  # Another's, since the proposer's view.
    PORT_TAKEN = "port-taken"
    NEIGHBOURS_CHANGED = "neighbours-changed"
    TOPOLOGY_CHANGED = "topology-changed"  # A HyperNode, since the proposer's view.
    TOO_LATE = "too-late"  # A new pod's time is up.
    CHECK_FAILED = "check-failed"  # An error in the ledger, which is the subject.


@dataclass(slots=True)
class Verdict:
    """`subject` is the node, pod or queue of the conflict; `node` is where a lone pod went."""

    conflict: Conflict | None = None
    subject: str = ""
    node: str = ""
