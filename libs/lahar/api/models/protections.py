"""The kinds that bound what happens in a namespace: disruption budgets and resource quotas."""

import re
from typing import Annotated, Literal, Required

from pydantic import Field
from typing_extensions import TypedDict

from lahar.api.errors import shorten
from lahar.api.models.meta import LabelSelector, Object, check_operands
from lahar.api.models.values import IntOrString, Quantities, checked
from lahar.api.objects import Json

_PERCENTAGE = re.compile(r"(100|0?[0-9]{1,2})%")
_OPPOSITE_SCOPES = (("BestEffort", "NotBestEffort"), ("Terminating", "NotTerminating"))
_SCOPES_WITH_VALUES = ("PriorityClass", "VolumeAttributesClass")


def _check_pod_count(value: int | str) -> None:
    if not (0 <= value < 2**31 if isinstance(value, int) else _PERCENTAGE.fullmatch(value)):
        expected = "a number of pods with no quotes, or a percentage from 0% to 100%"
        raise ValueError(f"must be {expected}, not {shorten(repr(value))}")


def _check_one_bound(spec: Json) -> None:
    if "minAvailable" in spec and "maxUnavailable" in spec:
        raise ValueError("give minAvailable or maxUnavailable, but not both")


PodCount = Annotated[IntOrString, checked(_check_pod_count)]


class DisruptionBudgetSpec(TypedDict, total=False):
    selector: LabelSelector
    minAvailable: PodCount
    maxUnavailable: PodCount
    unhealthyPodEvictionPolicy: Literal["IfHealthyBudget", "AlwaysAllow"]


class DisruptionBudget(Object, total=False):
    spec: Annotated[DisruptionBudgetSpec, checked(_check_one_bound), Field(default_factory=dict)]
    status: Json


Scope = Literal[
    "BestEffort",
    "NotBestEffort",
    "Terminating",
    "NotTerminating",
    "CrossNamespacePodAffinity",
    "PriorityClass",
    "VolumeAttributesClass",
]


class ScopeRequirement(TypedDict, total=False):
    scopeName: Required[Scope]
    operator: Required[Literal["In", "NotIn", "Exists", "DoesNotExist"]]
    values: list[str]


def _check_scope_requirement(requirement: Json) -> None:
    scope = requirement["scopeName"]
    if scope not in _SCOPES_WITH_VALUES and requirement["operator"] != "Exists":
        raise ValueError(f"the scope {scope} takes only the operator Exists")
    check_operands(requirement)


class ScopeSelector(TypedDict, total=False):
    matchExpressions: list[Annotated[ScopeRequirement, checked(_check_scope_requirement)]]


class ResourceQuotaSpec(TypedDict, total=False):
    hard: Quantities
    scopes: list[Scope]
    scopeSelector: ScopeSelector


def _check_scopes_agree(spec: Json) -> None:
    selected = spec.get("scopeSelector", {}).get("matchExpressions", ())
    scopes = {*spec.get("scopes", ()), *(each["scopeName"] for each in selected)}
    for one, other in _OPPOSITE_SCOPES:
        if one in scopes and other in scopes:
            raise ValueError(f"no pod has both of the scopes {one} and {other}")


class ResourceQuota(Object, total=False):
    spec: Annotated[ResourceQuotaSpec, checked(_check_scopes_agree), Field(default_factory=dict)]
    status: Json
