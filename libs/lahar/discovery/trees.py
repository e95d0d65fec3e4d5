"""The HyperNodes that a source wants, and their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from hashlib import sha256

_LONGEST_NAME = 63  # So that it can be a label's value too.


@dataclass(frozen=True, slots=True)
class Group:
    """One HyperNode."""

    tier: int
    tier_name: str
    nodes: frozenset[str] = frozenset()
    children: frozenset[str] = frozenset()
    labels: Mapping[str, str] = field(default_factory=dict)


Tree = dict[str, Group]
# By a wanted group's name and a stored one's: how many nodes they have in common.
Claims = Mapping[tuple[str, str], int]


def name_for(prefix: str, title: str, identity: str) -> str:
    """The title is for people, and a digest of the identity tells like titles apart."""
    digest = sha256(identity.encode(errors="replace")).hexdigest()[:8]
    words = re.sub("[^a-z0-9]+", "-", f"{prefix}-{title}".lower())
    return f"{words[: _LONGEST_NAME - len(digest) - 1].strip('-')}-{digest}"


def parents_in(tree: Mapping[str, Group]) -> dict[str, str]:
    return {child: name for name in sorted(tree) for child in tree[name].children}


def overlaps(wanted: Tree, stored: Tree) -> Claims:
    above = _groups_above(stored)
    return Counter(
        (name, other)
        for node, names in _groups_above(wanted).items()
        for name in names
        for other in above.get(node, ())
    )


def _groups_above(tree: Tree) -> dict[str, list[str]]:
    """By node. A stored tree may have been given a cycle."""
    parents = parents_in(tree)
    above: dict[str, list[str]] = defaultdict(list)
    for name, group in tree.items():
        line = [name]
        while (parent := parents.get(line[-1])) and parent not in line:
            line.append(parent)
        for node in group.nodes:
            above[node] += line
    return above


def with_stored_names(wanted: Tree, stored: Tree, claims: Claims) -> Tree:
    """Each group whose own name is not in use yet takes over the stored one most like it."""
    names = {name: name for name in wanted.keys() & stored.keys()}
    taken = set(names)
    for name, other in sorted(claims, key=lambda pair: (-claims[pair], pair)):
        if name not in names and other not in taken:
            names[name] = other
            taken.add(other)

    def renamed(children: Iterable[str]) -> frozenset[str]:
        return frozenset(names.get(child, child) for child in children)

    return {
        names.get(name, name): replace(group, children=renamed(group.children))
        for name, group in wanted.items()
    }


def with_nodes_kept(wanted: Tree, stored: Tree, nodes: Set[str]) -> Tree:
    """These nodes stay where they are stored, and so do the HyperNodes that they need."""
    tree, parents = dict(wanted), parents_in(stored)
    for name in sorted(stored):
        staying = stored[name].nodes & nodes
        extra = replace(stored[name], nodes=frozenset(staying), children=frozenset())
        while extra.nodes or extra.children:
            if group := tree.get(name):
                children = group.children | extra.children
                tree[name] = replace(group, nodes=group.nodes | extra.nodes, children=children)
                break
            tree[name] = extra
            parent = parents.get(name)
            if not parent or tree.get(parent, stored[parent]).tier <= extra.tier:
                break
            extra = replace(stored[parent], nodes=frozenset(), children=frozenset({name}))
            name = parent
    # A parent that joins nothing without these nodes is not wanted, and would lose the others.
    orphans = tree.keys() - parents_in(tree).keys()
    for name in sorted(tree.keys() - wanted.keys()):
        group = tree[name]
        lost = {each for each in stored[name].children & orphans if tree[each].tier < group.tier}
        tree[name] = replace(group, children=group.children | lost)
        orphans -= lost
    return tree
