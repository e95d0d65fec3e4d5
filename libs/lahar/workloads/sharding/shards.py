"""Stored NodeShards, and the marks that the controller puts on its own."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from lahar.api.kinds import KINDS, NODE_SHARD
from lahar.api.objects import Json, annotations_of, labels_of

MANAGED_BY, MANAGER = "app.kubernetes.io/managed-by", "lahar-sharding-controller"
_WARNING_PREFIX = "lahar/warning."


@dataclass(frozen=True, slots=True)
class Shard:
    object: Json
    desired: frozenset[str]
    in_use: frozenset[str]
    is_managed: bool


def read_shard(obj: Json) -> Shard:
    return Shard(
        obj,
        desired=frozenset(obj["spec"]["nodesDesired"]),
        in_use=frozenset(obj.get("status", {}).get("nodesInUse", ())),
        is_managed=labels_of(obj).get(MANAGED_BY) == MANAGER,
    )


def warnings_on(obj: Json) -> dict[str, str]:
    """The message of each reason."""
    return {
        key.removeprefix(_WARNING_PREFIX): message
        for key, message in annotations_of(obj).items()
        if key.startswith(_WARNING_PREFIX)
    }


def new_shard(name: str) -> Json:
    metadata = {"name": name, "labels": {MANAGED_BY: MANAGER}}
    return {"apiVersion": KINDS[NODE_SHARD].api_version, "kind": NODE_SHARD, "metadata": metadata}


def rewritten(obj: Json, nodes: Collection[str], warnings: Mapping[str, str]) -> Json:
    """Without the status, which is the scheduler's."""
    others = annotations_of(obj).items()
    annotations = {key: text for key, text in others if not key.startswith(_WARNING_PREFIX)}
    annotations |= {_WARNING_PREFIX + reason: message for reason, message in warnings.items()}
    return {
        "apiVersion": obj["apiVersion"],
        "kind": NODE_SHARD,
        "metadata": obj["metadata"] | {"annotations": annotations},
        "spec": {"nodesDesired": sorted(nodes)},
    }
