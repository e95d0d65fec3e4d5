"""The parts of a pod that say where it may run."""

from typing import Annotated, Literal, Required

from pydantic import Field
from typing_extensions import TypedDict

from lahar.api.models.meta import LabelSelector, check_operands
from lahar.api.models.values import DnsLabel, LabelKey, LabelValue, Name, Positive, checked
from lahar.api.objects import Json
from lahar.api.selectors import is_integer

Weight = Annotated[int, Field(ge=1, le=100)]
TaintEffect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class NodeRequirement(TypedDict, total=False):
    key: Required[LabelKey]
    operator: Required[Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]]
    values: list[str]


def _check_node_operands(requirement: Json) -> None:
    check_operands(requirement)
    operator, values = requirement["operator"], requirement.get("values", ())
    if operator in ("Gt", "Lt") and not (len(values) == 1 and is_integer(values[0])):
        raise ValueError(f"operator {operator} needs exactly one value, a whole number in quotes")


class NodeFieldRequirement(TypedDict):
    key: Literal["metadata.name"]
    operator: Literal["In", "NotIn"]
    values: Annotated[list[Name], Field(min_length=1)]


class NodeSelectorTerm(TypedDict, total=False):
    matchExpressions: list[Annotated[NodeRequirement, checked(_check_node_operands)]]
    matchFields: list[NodeFieldRequirement]


class NodeSelector(TypedDict):
    nodeSelectorTerms: Annotated[list[NodeSelectorTerm], Field(min_length=1)]


class PreferredNodeTerm(TypedDict):
    weight: Weight
    preference: NodeSelectorTerm


class NodeAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: NodeSelector
    preferredDuringSchedulingIgnoredDuringExecution: list[PreferredNodeTerm]


class PodAffinityTerm(TypedDict, total=False):
    topologyKey: Required[LabelKey]
    labelSelector: LabelSelector
    matchLabelKeys: list[LabelKey]
    mismatchLabelKeys: list[LabelKey]
    namespaces: list[DnsLabel]
    namespaceSelector: LabelSelector


class PreferredPodTerm(TypedDict):
    weight: Weight
    podAffinityTerm: PodAffinityTerm


class PodAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: list[PodAffinityTerm]
    preferredDuringSchedulingIgnoredDuringExecution: list[PreferredPodTerm]


class Affinity(TypedDict, total=False):
    nodeAffinity: NodeAffinity
    podAffinity: PodAffinity
    podAntiAffinity: PodAffinity


class Toleration(TypedDict, total=False):
    key: LabelKey
    operator: Literal["Equal", "Exists"]
    value: LabelValue
    effect: TaintEffect
    tolerationSeconds: int


def _check_toleration(toleration: Json) -> None:
    any_value = toleration.get("operator") == "Exists"
    if any_value and toleration.get("value"):
        raise ValueError("operator Exists takes no value")
    if not any_value and "key" not in toleration:
        raise ValueError("needs a key, or operator Exists to tolerate every taint")
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        raise ValueError("tolerationSeconds needs effect NoExecute")


class SpreadConstraint(TypedDict, total=False):
    maxSkew: Required[Positive]
    topologyKey: Required[LabelKey]
    whenUnsatisfiable: Required[Literal["DoNotSchedule", "ScheduleAnyway"]]
    labelSelector: LabelSelector
    matchLabelKeys: list[LabelKey]
    minDomains: Positive
    nodeAffinityPolicy: Literal["Honor", "Ignore"]
    nodeTaintsPolicy: Literal["Honor", "Ignore"]


def _check_spread(constraint: Json) -> None:
    if "minDomains" in constraint and constraint["whenUnsatisfiable"] != "DoNotSchedule":
        raise ValueError("minDomains needs whenUnsatisfiable DoNotSchedule")


class SchedulingGate(TypedDict):
    name: LabelKey


Tolerations = list[Annotated[Toleration, checked(_check_toleration)]]
SpreadConstraints = list[Annotated[SpreadConstraint, checked(_check_spread)]]
