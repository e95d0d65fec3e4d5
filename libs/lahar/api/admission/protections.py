"""Rules for disruption budgets and resource quotas."""

from lahar.api.admission.report import Report
from lahar.api.errors import unknown
from lahar.api.objects import Json
from lahar.api.quantity import parse_quantity
from lahar.api.quotas import POD_OBJECTS, counted_as, resource_in, scopes_of
from lahar.api.resources import CPU, MEMORY, PODS, is_extended

_COMPUTE = [prefix + name for name in (CPU, MEMORY) for prefix in ("", "requests.", "limits.")]
# Kubernetes' other keys with no '/' in them, hugepages aside.
_UNSCOPED = (
    *("ephemeral-storage", "requests.ephemeral-storage", "limits.ephemeral-storage"),
    *("requests.storage", "persistentvolumeclaims", "configmaps", "secrets", "resourcequotas"),
    *("replicationcontrollers", "services", "services.nodeports", "services.loadbalancers"),
)
_KEYS = (PODS, *_COMPUTE, *_UNSCOPED)


def prepare_budget(budget: Json, report: Report) -> None:
    spec = budget["spec"]
    if "selector" not in spec:
        report.warn("spec.selector", "is missing, so no pod is protected; {} selects all of them")
    if not report.on_kubernetes:
        report.warn("spec", "holds only against the scheduler's evictions, with the plugin pdb")


def prepare_quota(quota: Json, report: Report) -> None:
    spec = quota["spec"]
    scopes = [scope.key for scope in scopes_of(spec) if scope.key != "VolumeAttributesClass"]
    for key, quantity in spec.get("hard", {}).items():
        path = f"spec.hard[{key}]"
        if "/" not in key and key not in _KEYS and not resource_in(key).startswith("hugepages-"):
            report.refuse(path, unknown("resource", key, _KEYS))
        elif key in (PODS, POD_OBJECTS) and parse_quantity(quantity).denominator != 1:
            report.refuse(path, f"must be a whole number, not {quantity}")
        elif scopes and key in _UNSCOPED:
            report.refuse(path, f"cannot be bounded in the scope {scopes[0]}")
        elif "BestEffort" in scopes and key in _COMPUTE:
            report.refuse(path, "cannot be bounded in the scope BestEffort")
        elif not counted_as(key) and not report.on_kubernetes:
            report.warn(path, f"has no effect: {_why_uncounted(key)}")
    if not report.on_kubernetes:
        report.warn("spec", "holds only when a gang is enqueued, with the plugin resourcequota")


def _why_uncounted(key: str) -> str:
    resource = resource_in(key)
    if is_extended(resource) and not key.startswith("count/") and ".k8s.io/" not in key:
        return f"an extended resource is bounded as requests.{resource}"
    return "only what pods use is counted"
