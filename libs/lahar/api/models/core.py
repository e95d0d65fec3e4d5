"""Kubernetes' own kinds, other than the pod."""

# Ruff does not see that a class is a TypedDict when its base is in another file.
# ruff: noqa: N815

from typing import Annotated, Literal, Required

from pydantic import Field
from typing_extensions import TypedDict

from lahar.api.models.meta import Object
from lahar.api.models.placement import TaintEffect
from lahar.api.models.values import (
    Base64,
    DataKey,
    Int32,
    LabelKey,
    LabelValue,
    Quantities,
    Timestamp,
)
from lahar.api.objects import Json


class NamespaceSpec(TypedDict, total=False):
    finalizers: list[str]


class Namespace(Object, total=False):
    spec: NamespaceSpec
    status: Json


class PriorityClass(Object, total=False):
    value: Annotated[Int32, Field(default=0)]
    globalDefault: bool
    preemptionPolicy: Literal["PreemptLowerPriority", "Never"]
    description: str


class ConfigMap(Object, total=False):
    data: dict[DataKey, str]
    binaryData: dict[DataKey, Base64]
    immutable: bool


class Secret(Object, total=False):
    type: Annotated[str, Field(default="Opaque")]
    data: dict[DataKey, Base64]
    stringData: dict[DataKey, str]
    immutable: bool


class Event(Object, total=False):
    involvedObject: Required[dict[str, str]]
    type: Literal["Normal", "Warning"]
    reason: str
    message: str
    lastTimestamp: Timestamp


class Taint(TypedDict, total=False):
    key: Required[LabelKey]
    effect: Required[TaintEffect]
    value: LabelValue
    timeAdded: Timestamp


class NodeSpec(TypedDict, total=False):
    unschedulable: bool
    taints: list[Taint]
    podCIDR: str
    podCIDRs: list[str]
    providerID: str
    externalID: str
    configSource: Json


class NodeCondition(TypedDict, total=False):
    type: Required[str]
    status: Required[Literal["True", "False", "Unknown"]]
    reason: str
    message: str
    lastHeartbeatTime: Timestamp
    lastTransitionTime: Timestamp


class NodeAddress(TypedDict):
    type: str
    address: str


class NodeImage(TypedDict, total=False):
    names: Annotated[list[str], Field(default_factory=list)]
    sizeBytes: Annotated[int, Field(ge=0, default=0)]


class NodeStatus(TypedDict, total=False):
    capacity: Quantities
    allocatable: Quantities
    conditions: list[NodeCondition]
    addresses: list[NodeAddress]
    images: list[NodeImage]
    phase: str
    config: Json
    daemonEndpoints: Json
    features: Json
    nodeInfo: Json
    runtimeHandlers: list[Json]
    volumesAttached: list[Json]
    volumesInUse: list[str]


class Node(Object, total=False):
    spec: Annotated[NodeSpec, Field(default_factory=dict)]
    status: NodeStatus
