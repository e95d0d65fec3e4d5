"""Defaults and rules for queues and pod groups."""

import re
from itertools import combinations

from lahar.api.admission.context import Context
from lahar.api.admission.pods import check_amounts, value_of
from lahar.api.admission.report import Report
from lahar.api.errors import unknown
from lahar.api.kinds import NAMESPACE
from lahar.api.names import DEFAULT_QUEUE, POD_QUEUE_NAME, ROOT_QUEUE
from lahar.api.objects import Json, annotations_of
from lahar.api.queues import QueueState, parent_of
from lahar.api.unsupported import unsupported_in_pod_group

_DEEPEST = 5
_HIERARCHY = "volcano.sh/hierarchy"
_HIERARCHY_WEIGHTS = "volcano.sh/hierarchy-weights"
_POSITIVE_NUMBER = re.compile(r"(?=[0.]*+[1-9])[0-9]++(\.[0-9]++)?")


def prepare_queue(queue: Json, report: Report) -> None:
    name, spec = queue["metadata"]["name"], queue["spec"]
    if name != ROOT_QUEUE:
        spec.setdefault("parent", ROOT_QUEUE)
    else:
        for field in ("parent", "capability", "deserved", "guarantee"):
            if spec.get(field):
                report.refuse(f"spec.{field}", "cannot be set on root, which is the whole cluster")
    _check_shares(spec, report)
    _prepare_hierarchy(annotations_of(queue), report)
    if spec.get("extendClusters"):
        report.warn("spec.extendClusters", "stored, but nothing acts on it")


def review_queue(queue: Json, current: Json | None, context: Context, report: Report) -> Json:
    name = queue["metadata"]["name"]
    if name != ROOT_QUEUE:
        _check_ancestors(name, context, report)
    if "status" not in queue:
        return queue
    status = (current or {}).get("status", {})
    wanted, stored = queue["status"].get("state"), status.get("state")
    # A queue that was told to close is Closing until its work has gone.
    if wanted in (None, stored) or (wanted, stored) == (QueueState.CLOSED, QueueState.CLOSING):
        return {field: value for field, value in queue.items() if field != "status"}
    if wanted not in (QueueState.OPEN, QueueState.CLOSED):
        report.refuse("status.state", f"can be set to Open or Closed, not {wanted}")
    elif name == ROOT_QUEUE and wanted == QueueState.CLOSED:
        report.refuse("status.state", "the root queue cannot be closed")
    return queue | {"status": status | {"state": wanted}}


def why_queue_must_stay(name: str, context: Context) -> str | None:
    if name in (ROOT_QUEUE, DEFAULT_QUEUE):
        return "it is built in"
    child = context.child_queues.get(name)
    return child and f"it is the parent of {child!r}"


def _check_shares(spec: Json, report: Report) -> None:
    shares = {
        "guarantee.resource": spec.get("guarantee", {}).get("resource", {}),
        "deserved": spec.get("deserved", {}),
        "capability": spec.get("capability", {}),
    }
    for field, quantities in shares.items():
        check_amounts(quantities, f"spec.{field}", report, of_pod=False)
    for (field, lower), (upper_field, upper) in combinations(shares.items(), 2):
        for resource, amount in lower.items():
            if resource in upper and value_of(amount) > value_of(upper[resource]):
                message = f"{amount} is more than the queue's {upper_field}, {upper[resource]}"
                report.refuse(f"spec.{field}[{resource}]", message)


def _prepare_hierarchy(annotations: dict[str, str], report: Report) -> None:
    if _HIERARCHY not in annotations and _HIERARCHY_WEIGHTS not in annotations:
        return
    levels = annotations.get(_HIERARCHY, "").split("/")
    weights = annotations.get(_HIERARCHY_WEIGHTS, "").split("/")
    if len(levels) != len(weights) or not all(map(_POSITIVE_NUMBER.fullmatch, weights)):
        message = f"needs one positive weight for each level of {_HIERARCHY}, such as 1/2/8"
        report.refuse(f"metadata.annotations[{_HIERARCHY_WEIGHTS}]", message)
    elif levels[0] != ROOT_QUEUE:
        annotations[_HIERARCHY] = "/".join([ROOT_QUEUE, *levels])
        annotations[_HIERARCHY_WEIGHTS] = "/".join(["1", *weights])


def _check_ancestors(name: str, context: Context, report: Report) -> None:
    queues, line = context.queues, [name]
    if (parent := parent_of(queues[name])) not in queues:
        report.refuse("spec.parent", unknown("queue", parent, sorted(queues.keys() - {name})))
    while parent != ROOT_QUEUE and parent in queues:
        if parent in line:
            report.refuse("spec.parent", f"makes a cycle: {' -> '.join([*line, parent])}")
            return
        line.append(parent)
        if len(line) > _DEEPEST:
            report.refuse("spec.parent", f"queues nest at most {_DEEPEST} deep below root")
            return
        parent = parent_of(queues[parent])


def prepare_pod_group(group: Json, report: Report) -> None:
    report.warn_unsupported(unsupported_in_pod_group(group["spec"]))


def queue_for_pod_group(group: Json, current: Json | None, namespace: Json | None) -> str:
    """A namespace may name a queue that stands in for the default one."""
    named: str = group["spec"]["queue"]
    if named != DEFAULT_QUEUE or (current and current["spec"]["queue"] == DEFAULT_QUEUE):
        return named
    return annotations_of(namespace or {}).get(POD_QUEUE_NAME) or DEFAULT_QUEUE


def review_pod_group(group: Json, current: Json | None, context: Context, report: Report) -> Json:
    spec, stored = group["spec"], current["spec"] if current else {}
    namespace = context.find(NAMESPACE, group["metadata"]["namespace"])
    spec = spec | {"queue": queue_for_pod_group(group, current, namespace)}
    if not current:
        context.check_queue_takes_work(spec["queue"], report)
    elif spec["queue"] != stored["queue"]:
        # Its pods stay charged to the queue that they were placed under.
        report.refuse(
            "spec.queue", f"cannot change from {stored['queue']!r}; make a PodGroup of another name"
        )
    if spec.get("priorityClassName") != stored.get("priorityClassName"):
        context.check_priority_class(spec, "spec", report)
    return group | {"spec": spec}
