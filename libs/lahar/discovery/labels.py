"""Trees from the nodes' labels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from lahar.discovery.config import LabelType
from lahar.discovery.findings import Findings, Reason
from lahar.discovery.trees import Group, Tree, name_for, overlaps, with_stored_names

Labels = Mapping[str, str]


def from_labels(types: Sequence[LabelType], nodes: Mapping[str, Labels], stored: Tree) -> Findings:
    by_label = defaultdict(list)
    for name, group in stored.items():
        for label in group.labels.items():
            by_label[label].append(name)

    wanted: Tree = {}
    splits: list[str] = []
    candidates = []
    for each in types:
        for name, group in _groups(each, nodes, splits):
            wanted[name] = group
            (label,) = group.labels.items()
            prefix = _prefix(each, group.tier) + "-"
            candidates += [(name, old) for old in by_label[label] if old.startswith(prefix)]
    # Volcano's names end at random, and it finds its HyperNodes again in the same way.
    shared = overlaps(wanted, stored)
    claims = {pair: shared.get(pair, 0) for pair in candidates}
    findings = Findings(with_stored_names(wanted, stored, claims))
    message = "these labels occur under several parents, and have a HyperNode under each"
    findings.warn(Reason.DISAGREEMENT, message, splits)
    return findings


def _prefix(kind: LabelType, tier: int) -> str:
    return f"hypernode-{re.sub('[^a-z0-9.-]', '-', kind.name.lower())}-tier{tier}"


def _groups(
    kind: LabelType, nodes: Mapping[str, Labels], splits: list[str]
) -> Iterator[tuple[str, Group]]:
    """A node climbs as far as its first missing label."""
    heights = {
        node: len(list(takewhile(labels.__contains__, kind.keys))) for node, labels in nodes.items()
    }
    parent_of: dict[str, str] = {}  # By node: its group in the tier above.
    shapes: dict[str, tuple[int, str, str]] = {}
    members: dict[str, set[str]] = defaultdict(set)
    for tier, key in reversed(list(enumerate(kind.keys, start=1))):
        by_value: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for node in (node for node, height in heights.items() if height >= tier):
            by_value[nodes[node][key]][parent_of.get(node, "")].append(node)
        for value, by_parent in by_value.items():
            if is_split := len(by_parent.keys() - {""}) > 1:
                splits.append(f"{key}={value}")
            for parent, own in by_parent.items():
                identity = f"{kind.name} {key}={value} {parent if is_split else ''}"
                name = name_for(_prefix(kind, tier), value, identity)
                shapes[name] = tier, key, value
                members[parent].add(name)
                members[name].update(own if tier == 1 else ())
                parent_of.update(dict.fromkeys(own, name))
    for name, (tier, key, value) in shapes.items():
        if tier == 1:
            yield name, Group(tier, key, nodes=frozenset(members[name]), labels={key: value})
        else:
            yield name, Group(tier, key, children=frozenset(members[name]), labels={key: value})
