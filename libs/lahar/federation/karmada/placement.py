"""What is done to a ResourceBinding: suspending it, and confining it to where its data is."""

import json
from contextlib import suppress

from lahar.api.data_sources import WORKLOADS, Workload
from lahar.api.kinds import HYPER_JOB
from lahar.api.objects import Json, annotations_of, make_key

# The clusters; and the affinity before and after, so that the author's can be put back.
_CONFINEMENT = "lahar/confinement"
_INJECTED = "datadependency.volcano.sh/placement-injected"
_EXCLUDED_BY_VOLCANO = "datadependency.volcano.sh/excluded-clusters"
# To Karmada, no names mean all clusters.
_NOWHERE = "no-cluster-has-its-data"
_ONE, _SEVERAL = "clusterAffinity", "clusterAffinities"


def workload_in(binding: Json) -> Workload | None:
    """None if the binding is not for the global queues."""
    resource = binding.get("spec", {}).get("resource", {})
    kind = resource.get("kind")
    if kind == HYPER_JOB or kind not in WORKLOADS or WORKLOADS[kind] != resource.get("apiVersion"):
        return None
    return kind, make_key(resource.get("namespace", ""), resource.get("name", ""))


def is_suspended(binding: Json) -> bool:
    return bool((binding["spec"].get("suspension") or {}).get("scheduling"))


def with_suspension(binding: Json, scheduling: bool) -> Json:
    suspension = (binding["spec"].get("suspension") or {}) | {"scheduling": scheduling}
    return binding | {"spec": binding["spec"] | {"suspension": suspension}}


def admitted(binding: Json, *, is_new: bool) -> Json:
    """For the webhook. Karmada writes the policy's placement anew whenever the workload changes."""
    if not workload_in(binding):
        return binding
    if is_new:
        return with_suspension(binding, True)
    return (
        confined(binding, frozenset(note["clusters"])) if (note := _note_on(binding)) else binding
    )


def confined(binding: Json, clusters: frozenset[str] | None) -> Json:
    """By naming the clusters, not by excluding the rest, so that one which joins later is left out.

    With None it is set free. Unless that changes something, the result equals `binding`.
    """
    note, annotations = _note_on(binding), dict(annotations_of(binding))
    if clusters is None and not note and _INJECTED not in annotations:
        return binding
    spec = dict(binding["spec"])
    placement = spec.get("placement") or {}
    present = _tidy({field: placement.get(field) for field in (_ONE, _SEVERAL)})
    original = note["before"] if note and note["after"] == present else present
    if excluded := annotations.pop(_EXCLUDED_BY_VOLCANO, ""):
        original = _without_exclusions(original, excluded.split(","))
    for key in (_CONFINEMENT, _INJECTED):
        annotations.pop(key, None)
    wanted = original if clusters is None else _narrowed(original, clusters)
    if clusters is not None:
        note = {"clusters": sorted(clusters), "before": original, "after": wanted}
        annotations |= {_CONFINEMENT: json.dumps(note, sort_keys=True), _INJECTED: "true"}
        if any(each["name"] not in clusters for each in spec.get("clusters") or ()):
            spec["clusters"] = [each for each in spec["clusters"] if each["name"] in clusters]
    if wanted != present:
        spec["placement"] = {
            k: v for k, v in placement.items() if k not in (_ONE, _SEVERAL)
        } | wanted
    return binding | {"metadata": binding["metadata"] | {"annotations": annotations}, "spec": spec}


def _note_on(binding: Json) -> Json | None:
    with suppress(ValueError, RecursionError):
        match note := json.loads(annotations_of(binding).get(_CONFINEMENT, "")):
            case {"clusters": [*names], "before": dict(), "after": dict()}:
                return note if all(isinstance(name, str) for name in names) else None
    return None


def _narrowed(affinities: Json, clusters: frozenset[str]) -> Json:
    def narrow(term: Json) -> Json:
        names = clusters.intersection(term.get("clusterNames") or clusters)
        return term | {"clusterNames": sorted(names) or [_NOWHERE]}

    if _SEVERAL in affinities:
        return {_SEVERAL: list(map(narrow, affinities[_SEVERAL]))}
    return {_ONE: narrow(affinities.get(_ONE, {}))}


def _without_exclusions(affinities: Json, names: list[str]) -> Json:
    term = affinities.get(_ONE, {})
    kept = [each for each in term.get("exclude", ()) if each not in names]
    return _tidy(affinities | {_ONE: term | {"exclude": kept}})


def _tidy(value: Json) -> Json:
    """Without empty fields, which Karmada drops when it writes the object."""
    cleaned: Json = {
        key: _tidy(item) if isinstance(item, dict) else item for key, item in value.items()
    }
    if cleaned.get(_SEVERAL):
        cleaned[_SEVERAL] = list(map(_tidy, cleaned[_SEVERAL]))
    return {key: item for key, item in cleaned.items() if item}
