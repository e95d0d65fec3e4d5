"""What an operator should know about the shards, in words."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from heapq import nsmallest
from typing import NamedTuple

from lahar.api.times import format_duration
from lahar.workloads.sharding.assignment import Assignment
from lahar.workloads.sharding.config import ShardRule
from lahar.workloads.sharding.policies import ByName
from lahar.workloads.sharding.shards import MANAGED_BY, MANAGER, Shard

HAND_OVER_PATIENCE = 60.0
_MOST_NAMED = 3


class Reason(StrEnum):
    BELOW_MIN_NODES = "BelowMinNodes"
    HAND_OVER_STUCK = "HandOverStuck"
    NODES_NOT_FOUND = "NodesNotFound"
    NODES_UNASSIGNED = "NodesUnassigned"
    NOT_MANAGED = "NotManaged"


class Topic(NamedTuple):
    shard: str
    reason: Reason


Notice = tuple[Topic, str]


def about_assignment(
    rules: Sequence[ShardRule], assignment: Assignment, existing: Collection[str], fallback: str
) -> Iterator[Notice]:
    """Nodes that no shard's policy takes are reported on the shard `fallback`."""
    for config, policy in rules:
        if existing and (usable := assignment.usable[config.name]) < config.min_nodes:
            message = (
                f"has {_count(usable)} that can take pods, and min_nodes is {config.min_nodes}; "
                "the cluster has no other that its policy takes and no shard can spare one, "
                "so add nodes or lower min_nodes"
            )
            yield Topic(config.name, Reason.BELOW_MIN_NODES), message
        if isinstance(policy, ByName) and (missing := policy.names.difference(existing)):
            message = f"its policy names {_some(missing)} that the cluster does not have"
            yield Topic(config.name, Reason.NODES_NOT_FOUND), message

    by_shard = defaultdict(list)
    for node, shard in assignment.left_out.items():
        by_shard[shard].append(node)
    causes = defaultdict(list)
    for config, _ in rules:
        if nodes := by_shard[config.name]:
            limit = f"this one is at max_nodes, {config.max_nodes}; raise it"
            causes[config.name].append(f"no shard has {_some(nodes)}, as {limit}")
    if nodes := by_shard[None]:
        causes[fallback].append(f"no shard has {_some(nodes)}, which no policy takes")
    for name, texts in causes.items():
        yield Topic(name, Reason.NODES_UNASSIGNED), "; ".join(texts)


def about_unmanaged(name: str) -> Notice:
    message = (
        "the sharding controller did not make this shard, so its entry in --scheduler-configs is "
        f"not applied; to apply it, delete the shard or label it {MANAGED_BY}={MANAGER}"
    )
    return Topic(name, Reason.NOT_MANAGED), message


class HandOvers:
    """Times the nodes that one shard desires while another still has them in use."""

    def __init__(self) -> None:
        self.next_due: float | None = None
        self._since: dict[tuple[str, str, str], float] = {}  # By taker, holder and node.

    def stuck(self, shards: Mapping[str, Shard], now: float) -> list[Notice]:
        self._since = {
            (taker, holder, node): self._since.get((taker, holder, node), now)
            for taker, new in shards.items()
            for holder, old in shards.items()
            if taker != holder
            for node in new.desired & old.in_use
        }
        deadlines = {key: since + HAND_OVER_PATIENCE for key, since in self._since.items()}
        self.next_due = min((when for when in deadlines.values() if when > now), default=None)
        late: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for (taker, holder, node), deadline in deadlines.items():
            if deadline <= now:
                late[taker][holder].append(node)
        return [
            (
                Topic(taker, Reason.HAND_OVER_STUCK),
                "; ".join(_why_held(name, shards[name], held[name]) for name in sorted(held)),
            )
            for taker, held in late.items()
        ]


def _why_held(holder: str, shard: Shard, nodes: Collection[str]) -> str:
    if shard.desired.isdisjoint(nodes):
        remedy = f"start the scheduler of {holder}, or delete that NodeShard if it is gone for good"
    else:
        remedy = "both shards desire the same node, so take it out of one"
    waited = format_duration(HAND_OVER_PATIENCE)
    return f"{holder} has not let go of {_some(nodes)} within {waited}: {remedy}"


def _count(number: int) -> str:
    return "1 node" if number == 1 else f"{number:,} nodes"


def _some(nodes: Collection[str]) -> str:
    more = ", ..." if len(nodes) > _MOST_NAMED else ""
    return f"{_count(len(nodes))} ({', '.join(nsmallest(_MOST_NAMED, nodes))}{more})"
