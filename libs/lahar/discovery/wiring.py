"""Trees from the cables between hosts and switches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from lahar.discovery.config import Source
from lahar.discovery.findings import Findings, Reason
from lahar.discovery.hosts import Directory
from lahar.discovery.trees import Group, Tree, name_for, overlaps, with_stored_names

_TIER_NAMES = {1: "leaf", 2: "spine", 3: "core"}

Link = tuple[str, str]


@dataclass(slots=True)
class Wiring:
    """Switches go by an ID, since many may have the name that the factory gave them."""

    leaves: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # By host.
    links: set[Link] = field(default_factory=set)  # Between switches.
    titles: dict[str, str] = field(default_factory=dict)  # By switch.
    is_one_network: bool = False  # Also where no known link joins its parts.


def from_wiring(source: Source, wiring: Wiring, nodes: Directory, stored: Tree) -> Findings:
    leaves: dict[str, set[str]] = defaultdict(set)
    strangers = []
    for host, switches in wiring.leaves.items():
        if node := nodes.find(host):
            leaves[node] |= switches
        else:
            strangers.append(host)
    wanted = _tree(source, wiring, leaves)
    claims = {
        (name, old): count
        for (name, old), count in overlaps(wanted, stored).items()
        if wanted[name].tier_name == (stored[old].tier_name or _tier_name(stored[old].tier))
    }
    findings = Findings(with_stored_names(wanted, stored, claims))
    warn_of_strangers(findings, strangers)
    return findings


def warn_of_strangers(findings: Findings, hosts: Iterable[str]) -> None:
    findings.warn(Reason.UNKNOWN_HOSTS, "these hosts match no node, or more than one", hosts)


def _tier_name(level: int) -> str:
    return _TIER_NAMES.get(level, f"level-{level}")


class _Islands:
    """Sets of switches that grow together. Each goes by the first of its members."""

    def __init__(self) -> None:
        self._towards: dict[str, str] = {}

    def find(self, switch: str) -> str:
        path = []
        while switch in self._towards:
            path.append(switch)
            switch = self._towards[switch]
        self._towards.update(dict.fromkeys(path, switch))
        return switch

    def join(self, one: str, other: str) -> None:
        first, second = sorted((self.find(one), self.find(other)))
        if first != second:
            self._towards[second] = first


def _tree(source: Source, wiring: Wiring, leaves: Mapping[str, set[str]]) -> Tree:
    """A tier's domains are the nodes that reach each other through switches no higher than it."""
    islands = _Islands()
    for first, *others in leaves.values():
        for other in others:
            islands.join(first, other)
    levels = _levels(wiring.links, set().union(*leaves.values()))
    tree: Tree = {}

    def add_tier(level: int, below: Mapping[str, str]) -> dict[str, str]:
        """Takes a switch for each member, and returns one for each new group."""
        members, own = defaultdict(set), defaultdict(list)
        for member, switch in below.items():
            members[islands.find(switch)].add(member)
        for switch in (switch for switch, its in levels.items() if its == level):
            own[islands.find(switch)].append((wiring.titles.get(switch, switch), switch))
        tier, tier_name, made = source.first_tier + level - 1, _tier_name(level), {}
        for island, names in members.items():
            title, switch = min(own[island], default=("", island))
            name = name_for(f"{source.name}-{tier_name}", title, switch)
            nodes, children = (names, set()) if level == 1 else (set(), names)
            tree[name] = Group(tier, tier_name, frozenset(nodes), frozenset(children))
            made[name] = island
        return made

    tops, height = add_tier(1, {node: min(switches) for node, switches in leaves.items()}), 1
    for level, links in sorted(_by_level(wiring.links, levels).items()):
        for link in links:
            islands.join(*link)
        # Above the spines, switches that join nothing new are leaves with no node on them.
        if level == 2 or len(set(map(islands.find, tops.values()))) < len(tops):
            tops, height = add_tier(level, tops), level
    if wiring.is_one_network and tops and (len(tops) > 1 or height == 1):
        tier_name = _tier_name(height + 1)
        top = Group(source.first_tier + height, tier_name, children=frozenset(tops))
        tree[f"{source.name}-{tier_name}"] = top
    return tree


def _levels(links: Iterable[Link], leaves: set[str]) -> dict[str, int]:
    """By switch: the hops from the nearest node."""
    neighbours = defaultdict(set)
    for one, other in links:
        neighbours[one].add(other)
        neighbours[other].add(one)
    levels: dict[str, int] = {}
    level, front = 1, leaves
    while front:
        levels |= dict.fromkeys(front, level)
        front = {each for switch in front for each in neighbours[switch] if each not in levels}
        level += 1
    return levels


def _by_level(links: Iterable[Link], levels: Mapping[str, int]) -> dict[int, list[Link]]:
    """A link belongs to the level above its lower end, also if both ends are on one level."""
    by_level = defaultdict(list)
    for one, other in links:
        if one in levels:
            by_level[min(levels[one], levels[other]) + 1].append((one, other))
    return by_level
