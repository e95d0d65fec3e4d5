"""The kinds of scheduling.volcano.sh/v1beta1."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from lahar.api.models.meta import LabelSelector, Object
from lahar.api.models.values import (
    Count,
    Int32,
    LabelKey,
    Name,
    Positive,
    Quantities,
    Timestamp,
    checked,
)
from lahar.api.names import DEFAULT_QUEUE
from lahar.api.objects import Json

QueueName = Annotated[Name, Field(default=DEFAULT_QUEUE)]
_Text = Annotated[str, Field(max_length=253)]


class _NetworkTopology(TypedDict, total=False):
    mode: Annotated[Literal["hard", "soft"], Field(default="hard")]
    highestTierAllowed: Count
    highestTierName: _Text


def _check_one_tier(topology: Json) -> None:
    if "highestTierAllowed" in topology and topology.get("highestTierName"):
        raise ValueError("takes highestTierAllowed or highestTierName, not both")


NetworkTopology = Annotated[_NetworkTopology, checked(_check_one_tier)]


class SubGroupPolicy(TypedDict, total=False):
    name: _Text
    labelSelector: LabelSelector
    matchLabelKeys: list[LabelKey]
    subGroupSize: Annotated[Positive, Field(default=1)]
    minSubGroups: Annotated[Count, Field(default=0)]
    networkTopology: NetworkTopology


class PodGroupSpec(TypedDict, total=False):
    queue: QueueName
    priorityClassName: Name
    minMember: Annotated[Count, Field(default=0)]
    minTaskMember: dict[str, Count]
    minResources: Quantities
    networkTopology: NetworkTopology
    subGroupPolicy: list[SubGroupPolicy]


class PodGroupCondition(TypedDict, total=False):
    type: str
    status: str
    reason: str
    message: str
    transitionID: str
    lastTransitionTime: Timestamp


class PodGroupStatus(TypedDict, total=False):
    phase: Literal["Pending", "Running", "Unknown", "Inqueue", "Completed"]
    conditions: list[PodGroupCondition]
    running: Count
    succeeded: Count
    failed: Count


class PodGroup(Object, total=False):
    spec: Annotated[PodGroupSpec, Field(default_factory=dict, validate_default=True)]
    status: PodGroupStatus


class NodeGroups(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: list[str]
    preferredDuringSchedulingIgnoredDuringExecution: list[str]


class QueueAffinity(TypedDict, total=False):
    nodeGroupAffinity: NodeGroups
    nodeGroupAntiAffinity: NodeGroups


class ExtendedCluster(TypedDict, total=False):
    name: str
    weight: Int32
    capacity: Quantities


class Guarantee(TypedDict, total=False):
    resource: Quantities


class QueueSpec(TypedDict, total=False):
    weight: Annotated[int, Field(ge=1, le=65535, default=1)]
    priority: Count
    reclaimable: Annotated[bool, Field(default=True)]
    capability: Quantities
    deserved: Quantities
    guarantee: Guarantee
    parent: Name
    dequeueStrategy: Annotated[Literal["fifo", "traverse"], Field(default="traverse")]
    affinity: QueueAffinity
    extendClusters: list[ExtendedCluster]
    type: _Text


class Reservation(TypedDict, total=False):
    nodes: list[str]
    resource: Quantities


class QueueStatus(TypedDict, total=False):
    state: Literal["Open", "Closed", "Closing", "Unknown"]
    allocated: Quantities
    reservation: Reservation
    pending: Count
    inqueue: Count
    running: Count
    completed: Count
    unknown: Count


class Queue(Object, total=False):
    spec: Annotated[QueueSpec, Field(default_factory=dict, validate_default=True)]
    status: QueueStatus
