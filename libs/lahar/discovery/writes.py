"""The steps from the stored HyperNodes to a source's tree, each of which admission accepts."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

from lahar.api.changes import Create, Delete, Replace, Write
from lahar.api.hypernodes import read_hypernode
from lahar.api.kinds import HYPER_NODE, KINDS, NODE
from lahar.api.objects import Json, labels_of, version_of
from lahar.discovery.trees import Group, Tree

SOURCE_LABEL = "volcano.sh/network-topology-source"


@dataclass(slots=True)
class Stored:
    object: Json
    version: str
    source: str
    group: Group
    has_only_exact_members: bool

    @property
    def is_going(self) -> bool:
        return "deletionTimestamp" in self.object["metadata"]

    def matches(self, group: Group) -> bool:
        is_labelled = group.labels.items() <= self.group.labels.items()
        is_alike = replace(self.group, labels=group.labels) == group
        return is_labelled and is_alike and self.has_only_exact_members


def read_stored(obj: Json) -> Stored:
    spec, labels = read_hypernode(obj), labels_of(obj)
    group = Group(
        spec.tier, spec.tier_name, frozenset(spec.nodes), frozenset(spec.children), labels
    )
    is_exact = not (spec.patterns or spec.selectors)
    return Stored(obj, version_of(obj), labels.get(SOURCE_LABEL, ""), group, is_exact)


def next_writes(
    source: str, tree: Tree, stored: Mapping[str, Stored]
) -> tuple[dict[str, Write], list[str]]:
    """The writes that can be made now, by name; and what others' HyperNodes stand in the way of.

    Invariant: a HyperNode gains a child only once no stored one lists it, and all that is stored
    below it is wanted. So whichever of the writes land, in whatever order, there is no second
    parent and no cycle.
    """
    own = {name: each for name, each in stored.items() if each.source == source}
    parents = defaultdict(set)
    for name, each in stored.items():
        for child in each.group.children:
            parents[child].add(name)

    @cache
    def is_sound(name: str) -> bool:
        if name not in own or not (children := own[name].group.children) <= tree[name].children:
            return False
        return all(map(is_sound, children & own.keys()))

    writes: dict[str, Write] = {
        name: _deletion(name, own[name]) for name in sorted(own.keys() - tree.keys())
    }
    obstacles, stuck = [], []
    for name, group in sorted(tree.items()):
        if name in stored and name not in own:
            obstacles.append(f"the name {name} is taken")
            continue
        for child in group.children:
            obstacles += [
                f"{each} is the parent of {child}" for each in parents[child] - own.keys()
            ]
        children = frozenset(
            child
            for child in group.children
            if name in parents[child] or (not parents[child] and is_sound(child))
        )
        if not (children or group.nodes):
            stuck += [name] * (name in own and not own[name].is_going)
        elif write := _write(source, name, replace(group, children=children), own.get(name)):
            writes[name] = write
    writes = {
        name: each for name, each in writes.items() if not (name in own and own[name].is_going)
    }
    # Parents that swap all their children wait for each other, and none may be left empty.
    if stuck and not writes:
        writes[stuck[0]] = _deletion(stuck[0], own[stuck[0]])
    return writes, obstacles


def _deletion(name: str, stored: Stored) -> Delete:
    return Delete(HYPER_NODE, name, stored.object["metadata"]["uid"])


def _write(source: str, name: str, group: Group, stored: Stored | None) -> Write | None:
    if stored and stored.matches(group):
        return None
    members = [
        {"type": kind, "selector": {"exactMatch": {"name": member}}}
        for kind, names in ((NODE, group.nodes), (HYPER_NODE, group.children))
        for member in sorted(names)
    ]
    metadata: Json = stored.object["metadata"] if stored else {"name": name}
    labels = {**(metadata.get("labels") or {}), **group.labels, SOURCE_LABEL: source}
    obj: Json = {
        "apiVersion": KINDS[HYPER_NODE].api_version,
        "kind": HYPER_NODE,
        "metadata": metadata | {"labels": labels},
        "spec": {"tier": group.tier, "tierName": group.tier_name, "members": members},
    }
    if not group.tier_name:
        del obj["spec"]["tierName"]
    return Replace(obj, stored.version) if stored else Create(obj)
