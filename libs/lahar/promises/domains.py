"""Hard network topology: a job's pods, and each sub-group's, share a domain within the limit."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lahar.api.changes import Change
from lahar.api.hypernodes import Domain, Fabric, read_hypernode
from lahar.api.kinds import HYPER_NODE, NODE
from lahar.api.objects import Json, labels_of
from lahar.api.selectors import selector_of
from lahar.promises.census import Pod


class Domains:
    def __init__(self) -> None:
        self._fabric = Fabric()
        self._specs: dict[str, Json] = {}  # Of the PodGroups that mind the network.

    def observe(self, change: Change) -> None:
        """A Node, a HyperNode or a PodGroup."""
        obj = None if change.deleted else change.object
        if change.kind == NODE:
            self._fabric.set_node(change.key, labels_of(obj) if obj else None)
        elif change.kind == HYPER_NODE:
            self._fabric.set_hypernode(change.key, read_hypernode(obj) if obj else None)
        elif obj and obj.get("spec", {}).keys() & {"networkTopology", "subGroupPolicy"}:
            self._specs[change.key] = obj["spec"]
        else:
            self._specs.pop(change.key, None)

    def minds(self, group: str) -> bool:
        return group in self._specs

    def completes_a_part(self, group: str, earlier: Sequence[Pod], new: Sequence[Pod]) -> bool:
        """Whether a new pod joins a sub-group that has members, but too few."""
        policies = self._specs.get(group, {}).get("subGroupPolicy") or ()
        sizes = Counter(_part_of(pod.labels, policies) for pod in earlier)
        parts = filter(None, {_part_of(pod.labels, policies) for pod in new})
        return any(0 < sizes[part] < policies[part[0]].get("subGroupSize", 1) for part in parts)

    def crossings(self, group: str, pods: Sequence[Pod], new: set[str]) -> Iterator[str]:
        """Of a gang's pods that hold room. Only the parts that have a `new` pod are judged."""
        spec = self._specs[group]
        policies = spec.get("subGroupPolicy") or ()
        parts: dict[tuple[int, tuple[str, ...]], list[Pod]] = defaultdict(list)
        for pod in pods:
            if part := _part_of(pod.labels, policies):
                parts[part].append(pod)
        yield from self._crossing(f"gang {group}", spec, pods)
        for (index, values), members in parts.items():
            if any(pod.key in new for pod in members):
                name = "/".join((policies[index].get("name", ""), *values))
                yield from self._crossing(f"sub-group {name} of {group}", policies[index], members)

    def _crossing(self, what: str, terms: Json, pods: Sequence[Pod]) -> Iterator[str]:
        topology = terms.get("networkTopology") or {}
        tier, tier_name = topology.get("highestTierAllowed"), topology.get("highestTierName")
        if topology.get("mode") == "soft" or (tier is None and not tier_name):
            return
        domains, nodes = list(self._fabric.domains().values()), {pod.node for pod in pods}
        if tier is None:
            tier = max((each.tier for each in domains if each.tier_name == tier_name), default=-1)
        if not _share_one(nodes, domains, tier):
            limit = f"tier {tier_name or tier}"
            yield f"{what} is on {', '.join(sorted(nodes))}, which share no domain within {limit}"


def _share_one(nodes: set[str], domains: Sequence[Domain], tier: int) -> bool:
    """Above the highest tier is the whole cluster."""
    if domains and tier > max(each.tier for each in domains):
        return True
    return any(each.tier <= tier and nodes <= each.nodes for each in domains)


def _part_of(
    labels: Mapping[str, str], policies: Sequence[Json]
) -> tuple[int, tuple[str, ...]] | None:
    """A pod is of the first policy that selects it."""
    for index, policy in enumerate(policies):
        keys, selector = policy.get("matchLabelKeys") or (), policy.get("labelSelector")
        is_selected = bool(keys) if selector is None else selector_of(selector).matches(labels)
        if is_selected and all(key in labels for key in keys):
            return index, tuple(labels[key] for key in keys)
    return None
