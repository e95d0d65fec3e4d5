"""What the ledger must know of an object. It goes with every write of one."""

from functools import lru_cache
from hashlib import blake2b

import orjson

from lahar.api.affinity import PodMatcher, Pull, affinity_terms, spreads
from lahar.api.kinds import NODE, NODE_SHARD, POD, POD_GROUP, QUEUE
from lahar.api.names import ALL_SCHEDULER_NAMES, DEFAULT_QUEUE, PLACED_AHEAD
from lahar.api.objects import Json, annotations_of, labels_of
from lahar.api.pods import (
    ANY_ADDRESS,
    ENDED_PHASES,
    group_key_of,
    host_ports,
    node_of,
    phase_of,
    queue_of,
)
from lahar.api.queues import capability_of, is_open
from lahar.api.resources import Amounts, node_allocatable, pod_request


def ledger_entry(obj: Json) -> Json | None:
    kind = obj["kind"]
    if kind == POD and phase_of(obj) not in ENDED_PHASES:
        return _pod_entry(obj)
    if kind == NODE:
        spec = obj.get("spec", {})
        constraints = [labels_of(obj), spec.get("taints"), spec.get("unschedulable", False)]
        digest = blake2b(orjson.dumps(constraints, option=orjson.OPT_SORT_KEYS), digest_size=16)
        return {"limits": _as_text(node_allocatable(obj)), "constraints": digest.hexdigest()}
    if kind == QUEUE:
        return {"limits": _as_text(capability_of(obj)), "open": is_open(obj)}
    if kind == POD_GROUP:
        return {"queue": _as_field(obj.get("spec", {}).get("queue") or DEFAULT_QUEUE)}
    if kind == NODE_SHARD:
        return {"in_use": " ".join(obj.get("status", {}).get("nodesInUse") or ())}
    return None


def _as_text(amounts: Amounts) -> dict[str, str]:
    return {resource: str(amount) for resource, amount in amounts.items()}


def _pod_entry(pod: Json) -> Json:
    spec = pod["spec"]
    if "affinity" in spec or "topologySpreadConstraints" in spec:
        entry = {"demand": _demand(pod)}
    else:
        entry = {"demand": _demand_of_spec(orjson.dumps(spec))}
    return entry | _payer(pod) if node_of(pod) else entry


@lru_cache(maxsize=16)
def _demand_of_spec(spec: bytes) -> str:
    """A job's pods come one after another, and most have the same spec."""
    return _demand({"spec": orjson.loads(spec)})


def _demand(pod: Json) -> str:
    spec = pod["spec"]
    # A pod may not go where a mark that it shuns is held. That is HostPort.clashes_with, for Lua.
    holds, shuns = [], []
    for port, address in host_ports(spec):
        holds += [port, f"{port}@{address}"]
        shuns += [port] if address == ANY_ADDRESS else [f"{port}@{ANY_ADDRESS}", holds[-1]]

    repels, watches = [], []
    for term in affinity_terms(pod):
        if term.pull is not Pull.PREFERS:
            watches += _label_texts(term.pods)
        if term.pull is Pull.MUST_AVOID:
            repels += _label_texts(term.pods)
    for spread in spreads(pod):
        if spread.required:
            watches += _label_texts(spread.pods)

    demand = {
        "amounts": pod_request(spec),
        "holds": holds,
        "shuns": shuns,
        "repels": repels,
        "watches": watches,
    }
    return orjson.dumps(demand).decode()


def _payer(pod: Json) -> Json:
    """Whose queue to charge when no plan names one. Other schedulers' lone pods have none."""
    queue, group = _as_field(queue_of(pod)), _as_field(group_key_of(pod))
    if group:
        return {"queue": queue, "group": group}
    if pod["spec"].get("schedulerName") not in ALL_SCHEDULER_NAMES:
        return {"queue": ""}
    return {"queue": queue, "placed_ahead": PLACED_AHEAD in annotations_of(pod)}


def _as_field(name: str) -> str:
    """Tabs part a charge's fields, and a user may write one. No real name has a space either."""
    return name.replace("\t", " ")


def _label_texts(pods: PodMatcher) -> list[str]:
    """Labels, as JSON text, of which every matching pod has one. The empty one is any pod's."""
    anchors = pods.selector.anchors()
    return [orjson.dumps({key: value}).decode()[1:-1] for key, value in anchors] or [""]
