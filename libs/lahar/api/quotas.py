"""What pods count for in a ResourceQuota.

Amounts here have requests under their plain names, beside `limits.<resource>` and `count/pods`.
"""

from typing import NamedTuple

from lahar.api.affinity import PREFERRED, REQUIRED
from lahar.api.objects import Json
from lahar.api.resources import CPU, MEMORY, PODS, Amounts, amount_of, is_extended, stated_request
from lahar.api.selectors import Requirement

POD_OBJECTS = "count/pods"  # Unlike `pods`, it counts those that have ended too.
_REQUESTS, _LIMITS = "requests.", "limits."
_LIMITED = (CPU, MEMORY, "ephemeral-storage")
_AS_THEY_ARE = frozenset({PODS, POD_OBJECTS, *_LIMITED, *(_LIMITS + name for name in _LIMITED)})


class Traits(NamedTuple):
    """What a quota's scopes ask of a pod. None is for what is not known before the pod exists."""

    priority_class: str | None
    is_best_effort: bool | None = None
    has_deadline: bool | None = None
    crosses_namespaces: bool | None = None

    def are_in(self, scope: Requirement) -> bool:
        match scope.key:
            case "PriorityClass" if self.priority_class is not None:
                return scope.accepts(self.priority_class or None)
            case "BestEffort" | "NotBestEffort":
                return self.is_best_effort is (scope.key == "BestEffort")
            case "Terminating" | "NotTerminating":
                return self.has_deadline is (scope.key == "Terminating")
            case "CrossNamespacePodAffinity":
                return self.crosses_namespaces is True
        return False


def counted_as(key: str) -> str | None:
    """The amount that a key of `hard` bounds. None if Kubernetes counts no pod towards it."""
    resource = key.removeprefix(_REQUESTS)
    if key in _AS_THEY_ARE or resource.startswith("hugepages-"):
        return resource
    return resource if resource != key and (resource in _LIMITED or is_extended(resource)) else None


def resource_in(key: str) -> str:
    return key.removeprefix(_REQUESTS).removeprefix(_LIMITS)


def scopes_of(spec: Json) -> tuple[Requirement, ...]:
    """A quota covers the pods that are in all of them."""
    selected = spec.get("scopeSelector", {}).get("matchExpressions", ())
    return (
        *(Requirement(scope, "Exists") for scope in spec.get("scopes", ())),
        *(Requirement(e["scopeName"], e["operator"], tuple(e.get("values", ()))) for e in selected),
    )


def stated_usage(min_resources: Json, min_member: int) -> Amounts:
    """Of a PodGroup's minimum. A request may be stated with its prefix, without it, or both."""
    usage = {PODS: min_member}
    for key, quantity in min_resources.items():
        name = key.removeprefix(_REQUESTS)
        usage[name] = max(usage.get(name, 0), amount_of(resource_in(key), quantity))
    return {POD_OBJECTS: usage[PODS]} | usage


def pod_usage(spec: Json) -> Amounts:
    limits = {_LIMITS + name: size for name, size in _pod_limits(spec).items() if name in _LIMITED}
    return stated_request(spec) | limits | {POD_OBJECTS: 1}


def pod_traits(spec: Json, default_priority_class: str) -> Traits:
    # An API server has filled in the default class of every pod that has a priority.
    default = "" if "priority" in spec else default_priority_class
    return Traits(
        priority_class=spec.get("priorityClassName") or default,
        is_best_effort=not any(map(_asks_for_compute, _holders_of_resources(spec))),
        has_deadline="activeDeadlineSeconds" in spec,
        crosses_namespaces=_crosses_namespaces(spec.get("affinity", {})),
    )


def _pod_limits(spec: Json) -> Amounts:
    """Limits add up as requests do, but overhead adds only to a resource that has one."""

    def as_requests(holder: Json) -> Json:
        return holder | {"resources": {"requests": holder.get("resources", {}).get("limits", {})}}

    containers = {
        field: list(map(as_requests, spec.get(field, ())))
        for field in ("containers", "initContainers")
    }
    limits = stated_request(as_requests(spec) | containers | {"overhead": None})
    for name, quantity in spec.get("overhead", {}).items():
        if name in limits:
            limits[name] += amount_of(name, quantity)
    return limits


def _holders_of_resources(spec: Json) -> list[Json]:
    return [spec, *spec["containers"], *spec.get("initContainers", ())]


def _asks_for_compute(holder: Json) -> bool:
    resources = holder.get("resources", {})
    return any(
        amount_of(name, resources.get(field, {}).get(name, 0))
        for field in ("requests", "limits")
        for name in (CPU, MEMORY)
    )


def _crosses_namespaces(affinity: Json) -> bool:
    terms = []
    for rules in (affinity.get("podAffinity", {}), affinity.get("podAntiAffinity", {})):
        terms += rules.get(REQUIRED, ())
        terms += (weighted["podAffinityTerm"] for weighted in rules.get(PREFERRED, ()))
    return any(term.get("namespaces") or "namespaceSelector" in term for term in terms)
