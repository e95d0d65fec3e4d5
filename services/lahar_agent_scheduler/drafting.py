"""From a PlaceRequest to a pod that has passed Lahar's admission, but for its name."""

import re
from dataclasses import dataclass

from lahar.api import names, typed_pods
from lahar.api.admission import draft, is_name
from lahar.api.errors import InvalidError, Problem, shorten
from lahar.api.kinds import POD
from lahar.api.manifests import Manifest, read_json_manifest
from lahar.api.objects import Json, annotations_of
from lahar.v1 import agent_pb2 as pb

_STAND_IN = "agent"
_OWN_ANNOTATIONS = (names.PLACE_BY, names.PLACED_AHEAD, names.REQUEST_DIGEST)
_QUEUE_ANNOTATIONS = (names.POD_QUEUE_NAME, names.QUEUE_NAME)
_ONLY_IN_MANIFESTS = re.compile(r"^metadata\.|^spec\.(?:containers\[0\]\.)?")
_VARIABLE = re.compile(r"env\[(\d+)\]")
_RENAMED = {
    "priorityClassName": "priority_class",
    "workingDir": "working_dir",
    "nodeSelector": "node_selector",
    "resources.requests": "resources",
    "resources.limits": "resources",
}


@dataclass(frozen=True, slots=True)
class Drafted:
    pod: Json  # With a digest that only a repeat of the request shares.
    name: str  # The manifest's own, if it has one.
    prefix: str  # Of a name that is made up.
    warnings: list[str]


def draft_pod(request: pb.PlaceRequest, *, on_kubernetes: bool) -> Drafted:
    """Raises InvalidError, with paths into the request."""
    given = _given_pod(request)
    name = prefix = ""
    if isinstance(metadata := given["metadata"], dict):
        name, prefix = metadata.get("name") or "", metadata.get("generateName") or ""
        _default(metadata, "name", _STAND_IN)
    if isinstance(given.get("spec"), dict):
        _default(given["spec"], "schedulerName", names.AGENT_SCHEDULER)

    drafted = draft(Manifest(given, ""), request.namespace, on_kubernetes=on_kubernetes)
    pod, problems = drafted.object, drafted.report.problems
    if pod and not problems:
        problems = _unfit_for_agents(pod, request.namespace, "" if name else prefix)
    if problems or not pod:
        raise InvalidError(Problem(path_in(request, each.path), each.message) for each in problems)
    for field in ("name", "generateName"):
        pod["metadata"].pop(field, None)
    digest = {names.REQUEST_DIGEST: typed_pods.digest_of(pod)}
    pod["metadata"]["annotations"] = annotations_of(pod) | digest
    remarks = (warning.partition(": ") for warning in drafted.report.warnings)
    warnings = [path_in(request, path) + colon + text for path, colon, text in remarks]
    return Drafted(pod, name, prefix or f"{_STAND_IN}-", warnings)


def warm_up() -> None:
    """Admission builds its validators when it is first used, and no caller should wait for that."""
    draft_pod(pb.PlaceRequest(pod=pb.AgentPod(image=_STAND_IN)), on_kubernetes=False)
    is_name(_STAND_IN)


def path_in(request: pb.PlaceRequest, path: str) -> str:
    """As `spec.containers[0].workingDir` becomes `pod.working_dir`."""
    if path == "metadata.namespace" and request.namespace:
        return "namespace"
    if not request.HasField("pod"):
        return f"manifest.{path}".rstrip(".")
    path = _ONLY_IN_MANIFESTS.sub("", path)
    if variable := _VARIABLE.match(path):
        return f"pod.env[{shorten(sorted(request.pod.env)[int(variable[1])])}]"
    if request.pod.queue and path == f"annotations[{names.POD_QUEUE_NAME}]":
        return "pod.queue"
    for theirs, ours in _RENAMED.items():
        path = ours + path.removeprefix(theirs) if path.startswith(theirs) else path
    return f"pod.{path}".rstrip(".")


def _given_pod(request: pb.PlaceRequest) -> Json:
    if request.HasField("manifest"):
        pod = read_json_manifest(request.manifest.removeprefix("\ufeff"), "manifest").object
        if isinstance(kind := pod.get("kind"), str) and kind != POD:
            raise InvalidError([Problem("manifest.kind", f"must be Pod, not {shorten(kind)!r}")])
        _default(pod, "metadata", {})
        return pod
    if not request.HasField("pod"):
        raise InvalidError([Problem("pod", "is required, or else a manifest")])
    typed = request.pod
    metadata, spec = typed_pods.metadata_of(typed), typed_pods.spec_of(typed)
    if typed.queue:
        if any(
            typed.annotations.get(key, typed.queue) != typed.queue for key in _QUEUE_ANNOTATIONS
        ):
            raise InvalidError([Problem("pod.queue", "an annotation names another queue")])
        metadata.setdefault("annotations", {})[names.POD_QUEUE_NAME] = typed.queue
    spec |= typed_pods.those_set(priorityClassName=typed.priority_class)
    return {"apiVersion": "v1", "kind": POD, "metadata": metadata, "spec": spec}


def _default(fields: Json, key: str, value: object) -> None:
    """Any other empty value has the wrong type, which is for admission to say."""
    if fields.get(key) in (None, ""):
        fields[key] = value


def _unfit_for_agents(pod: Json, namespace: str, prefix: str) -> list[Problem]:
    spec, annotations = pod["spec"], annotations_of(pod)
    faults = {
        f"metadata.annotations[{key}]": "is set by Lahar"
        for key in _OWN_ANNOTATIONS
        if key in annotations
    }
    if names.GROUP_NAME in annotations:
        faults[f"metadata.annotations[{names.GROUP_NAME}]"] = "the agent scheduler places no gangs"
    if spec["schedulerName"] != names.AGENT_SCHEDULER:
        faults["spec.schedulerName"] = f"must be {names.AGENT_SCHEDULER}, or left out"
    if prefix and not is_name(f"{prefix}0"):
        faults["metadata.generateName"] = f"no name can start with {shorten(prefix)!r}"
    if "nodeName" in spec:
        faults["spec.nodeName"] = "is for the scheduler to choose; use a node selector"
    if namespace and pod["metadata"]["namespace"] != namespace:
        faults["metadata.namespace"] = f"the manifest names another, {pod['metadata']['namespace']}"
    return [Problem(path, message) for path, message in faults.items()]
