"""Pods, gangs and queues, as compact records."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from lahar.api.devices.cards import Shares
from lahar.api.holds import hold_key
from lahar.api.names import ROOT_QUEUE
from lahar.api.objects import Json
from lahar.api.resources import Amounts
from lahar.api.times import parse_timestamp
from lahar.api.volumes import Mount
from lahar.scheduling.holding.tenure import Tenure
from lahar.scheduling.shapes import Shape
from lahar.scheduling.topology.terms import NO_TERMS, Terms
from lahar.scheduling.waits import Wait

if TYPE_CHECKING:
    from lahar.scheduling.topology.layout import Layout, Part

NO_ROW = -1
NOBODY: Mapping["Pod", int] = MappingProxyType({})


class Standing(IntEnum):
    WAITING = 0
    BARRED = 1  # Unplaced, and not for this scheduler to place now. `Pod.bar` says why.
    PLACED = 2
    LEAVING = 3  # Holds its room, but is no longer a member.
    SUCCEEDED = 4
    FAILED = 5


# For the hottest lines: Python 3.11 is slow to look a member up in its class.
WAITING, BARRED, PLACED, LEAVING, SUCCEEDED, FAILED = Standing


@dataclass(slots=True, eq=False)
class Pod:
    key: str
    uid: str
    generation: int | None
    namespace: str
    labels: dict[str, str]
    notes: tuple[str | None, ...]  # The values of the annotations that scheduling reads.
    gang: "Gang"
    role: str
    shape: Shape
    priority: int
    priority_class: str
    bar: Wait | None
    mounts: tuple[Mount, ...] = ()
    standing: Standing = WAITING
    row: int = NO_ROW  # Where it holds room.
    running: bool = False
    is_binding: bool = False  # Placed, but not yet seen bound.
    is_abandoned: bool = False  # The binder has given its Binding up.
    started: float | None = None  # When it was given its room, if that is known.
    is_preemptable: bool = True
    never_preempts: bool = False
    is_permanent: bool = False  # It lasts as long as its node.
    is_gone: bool = False  # It has had room, and has given it back.
    shares: Shares = ()  # Of the cards where it holds room.
    part: "Part | None" = None


Seat = tuple[Pod, int, Shares]  # A pod, its node's row, and its shares of the cards there.
Seats = list[Seat]


def members_in(counts: list[int]) -> int:
    """The pods that are placed or have finished, given how many there are of each standing."""
    return counts[PLACED] + counts[SUCCEEDED] + counts[FAILED]


def missing_of(minimum: int, counts: list[int], has_started: bool) -> int:
    """How many more pods a minimum calls for, given how many there are of each standing."""
    missing = minimum - counts[PLACED] - counts[SUCCEEDED]
    if missing <= 0 or not counts[FAILED]:
        return max(missing, 0)
    unplaced = counts[WAITING] + counts[BARRED]
    # A failed member is not waited for, unless there is a pod to take its place. When all have
    # failed, their replacements are a new gang, which must not start piecemeal as they appear.
    if has_started or not unplaced:
        return min(missing, max(missing - counts[FAILED], unplaced))
    return missing


def index_of(pod: Pod) -> int:
    """As in Volcano, worker-2 comes before worker-10."""
    suffix = pod.key.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else 0


@dataclass(slots=True, eq=False)
class Batch:
    """A gang's waiting pods of one role and shape. Only their volume claims may differ."""

    role: str
    shape: Shape
    pods: OrderedDict[str, Pod] = field(default_factory=OrderedDict)
    is_sorted: bool = False


@dataclass(slots=True)
class Group:
    """A PodGroup object."""

    uid: str
    version: str
    generation: int
    job: tuple[str, str] | None  # The key and UID of the Job that owns it.
    is_replenished: bool  # Its owner replaces a lost pod at once, and scales without telling.
    min_member: int
    role_minimums: dict[str, int]
    min_resources: Amounts
    priority_class: str
    problem: str | None  # What is wrong with one that came in past admission.
    status: Json
    terms: Terms = NO_TERMS
    first_need: "Need" = field(init=False)  # While it has no member.

    def __post_init__(self) -> None:
        by_role = tuple([each for each in self.role_minimums.items() if each[1] > 0])
        self.first_need = Need(max(self.min_member, sum(n for _, n in by_role)), by_role)


@dataclass(slots=True, eq=False)
class Queue:
    """Exists for every name that a gang uses. `version` is empty while there is no such object."""

    name: str
    version: str = ""
    status: Json = field(default_factory=dict)
    is_open: bool = False
    problem: str | None = None  # As a PodGroup's. Such a queue is not open.
    is_spread: bool = False  # Over the replicas, job by job.
    weight: int = 1
    priority: int = 0
    capability: Amounts = field(default_factory=dict)
    deserved: Amounts = field(default_factory=dict)
    stated_guarantee: Amounts = field(default_factory=dict)
    is_reclaimable: bool = True
    is_fifo: bool = False
    parent: str = ROOT_QUEUE
    gangs: dict["Gang", None] = field(default_factory=dict)
    allocated: Amounts = field(default_factory=dict)
    # What the waiting pods ask for, of the gangs that could run.
    demand: Amounts = field(default_factory=dict)
    # By priority: the minimums of such gangs that are enqueued but have not started.
    backlog: dict[int, Amounts] = field(default_factory=dict)
    urged: "Gang | None" = None  # The last.

    # QueueTree keeps these.
    ancestors: tuple["Queue", ...] = ()  # Nearest first, and without root.
    fault: str | None = None  # What is wrong with a subtree that it is in.
    guarantee: Amounts = field(default_factory=dict)  # None, while there is a fault.
    is_parent: bool = False
    below: Amounts = field(default_factory=dict)  # Allocated in its descendants.
    own_held: Amounts = field(default_factory=dict)
    held: Amounts = field(default_factory=dict)  # For its own gangs and its descendants'.
    is_under_guarantee: bool = False
    guaranteed_below: Amounts = field(default_factory=dict)
    # What must stay free for the guarantees of its subtree, and for those of its children's alone.
    unmet: Amounts = field(default_factory=dict)
    unmet_below: Amounts = field(default_factory=dict)

    def used(self, resource: str) -> int:
        """With its descendants."""
        return self.allocated.get(resource, 0) + self.below.get(resource, 0)


def is_within(queue: Queue | None, top: Queue | None) -> bool:
    return bool(queue and (queue is top or top in queue.ancestors))


class Limit(NamedTuple):
    """A bound on what a queue uses and has held. One that has none of it may pass a `soft` one."""

    name: str
    amounts: Amounts
    soft: bool = False
    of: Queue | None = None  # For a capability: whose.
    held: Amounts | None = None  # If more holds count against it than that queue's.


class Need(NamedTuple):
    """How many more pods must be placed together, and how many of them in which roles."""

    pods: int
    by_role: tuple[tuple[str, int], ...] = ()
    is_for_a_part: bool = False  # The gang has its minimum, but a part of it is broken.


class Claim(NamedTuple):
    """What a gang has added to its queue's `demand` and `backlog`, and to the arrivals."""

    queue: Queue
    priority: int
    demand: Amounts
    backlog: Amounts
    is_arriving: bool


@dataclass(slots=True, eq=False)
class Gang:
    """A PodGroup with its pods, either of which may come first; or one pod that names no group.

    Lone pods that are first seen on a node need no decision, and share one for each queue.
    """

    key: str
    is_lone: bool
    queue: Queue | None  # None for the pods of other schedulers.
    created: str
    arrival: int  # Orders the gangs that were created in the same second.
    group: Group | None = None
    layout: "Layout | None" = None  # If its PodGroup has terms that the config enforces.
    priority: int = 0
    enqueued: bool = False
    # From the metadata of its PodGroup, or of its one pod.
    annotations: Mapping[str, str] = field(default_factory=dict)
    is_preemptable: bool = True
    estimate: float | None = None  # How long each pod runs, at most.
    patience: float | None = None  # How long it waits before room is held for it.
    lease_ends: float | None = None  # Of its booking.
    pods: dict[str, Pod] = field(default_factory=dict)
    batches: dict[tuple[str, Shape], Batch] = field(default_factory=dict)
    counts: list[int] = field(default_factory=lambda: [0] * len(Standing))
    role_counts: dict[str, list[int]] = field(default_factory=dict)
    running: int = 0
    binding: int = 0
    allocated: Amounts = field(default_factory=dict)
    claim: Claim | None = None
    wait: Wait | None = None
    unstarted_since: float | None = None  # By this process's clock. The Census keeps it.
    stalled_at: int | None = None  # How often the nodes had changed, when a trial last found that.
    conflicts: int = 0  # Plans refused in a row.
    refused_binds: int = 0  # Attempts in a row that the API server refused.
    evicted_at: float | None = None
    is_urged: bool = False  # It needs pods, to evict or to hold room, whatever overcommit says.
    tenure: Tenure | None = None
    holds_from: float = 0.0  # After a hold has lapsed.
    claims_from: float = 0.0  # After a claim has lapsed or failed.
    turn_until: float = 0.0  # It is not reclaimed before, having waited its turn to pass its share.
    tried: Mapping[Pod, int] = field(default_factory=lambda: NOBODY)  # During a trial: their rows.
    warned_of: tuple[str, ...] = ()
    # Enqueued so lately that its pods are taken to be on their way.
    arriving_until: float = 0.0

    # It is broken with fewer members than this: at most the minimum at which it was last whole.
    whole_at: int = 0
    broken_since: float | None = None
    # Deleted members whose room is kept for their replacements.
    ghosts: list[Pod] = field(default_factory=list)
    ghosts_until: float | None = None
    lost_room: dict[str, Amounts] = field(default_factory=dict)  # By node, while it is broken.

    @property
    def members(self) -> int:
        return members_in(self.counts)

    @property
    def unplaced(self) -> int:
        return self.counts[WAITING] + self.counts[BARRED]

    @property
    def booking_until(self) -> float | None:
        """None unless it may only book its room. One that has started is past that."""
        return None if self.lease_ends is None or self.members else self.lease_ends

    @property
    def was_evicted(self) -> bool:
        return self.evicted_at is not None

    @property
    def waits_since(self) -> float:
        return parse_timestamp(self.created) if self.evicted_at is None else self.evicted_at

    @property
    def is_on_its_way(self) -> bool:
        """Whether it is about to be enqueued, or its pods to be made and tried."""
        return bool(self.group and (self.arriving_until or not (self.enqueued or self.wait)))

    @property
    def uid(self) -> str:
        """Empty for one that has neither a PodGroup nor a lone pod of its own."""
        if self.group:
            return self.group.uid
        return self.pods[self.key].uid if self.is_lone and self.key in self.pods else ""

    @property
    def hold_key(self) -> str:
        return hold_key(self.key, is_lone_pod=self.is_lone)

    def having(self, standing: Standing) -> Iterator[Pod]:
        return (pod for pod in self.pods.values() if pod.standing is standing)
