"""The kind of shard.volcano.sh/v1alpha1."""

from typing import Required

from typing_extensions import TypedDict

from lahar.api.models.meta import Object
from lahar.api.models.values import Name, Timestamp


class NodeShardSpec(TypedDict):
    nodesDesired: list[Name]


class NodeShardStatus(TypedDict, total=False):
    nodesInUse: list[str]
    nodesToAdd: list[str]
    nodesToRemove: list[str]
    lastUpdateTime: Timestamp


class NodeShard(Object, total=False):
    spec: Required[NodeShardSpec]
    status: NodeShardStatus
