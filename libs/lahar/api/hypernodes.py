"""HyperNodes, and the trees of network domains that they make of the nodes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import re2

from lahar.api.kinds import HYPER_NODE, NODE
from lahar.api.objects import Json
from lahar.api.selectors import Selector, selector_of

_QUIET = re2.Options()
_QUIET.log_errors = False


@dataclass(frozen=True, slots=True)
class HyperNode:
    tier: int
    tier_name: str = ""
    children: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    selectors: tuple[Selector, ...] = ()


@dataclass(slots=True)
class Domain:
    """A HyperNode, with its members found. Those that do not exist are left out."""

    name: str
    tier: int
    tier_name: str
    parents: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    own_nodes: list[str] = field(default_factory=list)
    nodes: set[str] = field(default_factory=set)  # With those of its descendants.
    fault: str = ""  # Why it cannot be told what is in it.


def read_hypernode(obj: Json) -> HyperNode:
    """As in Volcano, a member that is a HyperNode is found only by its exact name."""
    spec = obj.get("spec", {})
    children: list[str] = []
    nodes: list[str] = []
    patterns, selectors = [], []
    for member in spec.get("members") or ():
        selector, is_node = member.get("selector") or {}, member.get("type") == NODE
        if name := (selector.get("exactMatch") or {}).get("name"):
            (nodes if is_node else children).append(name)
        elif is_node and (pattern := (selector.get("regexMatch") or {}).get("pattern")):
            patterns.append(pattern)
        elif is_node and selector.get("labelMatch") is not None:
            selectors.append(selector_of(selector["labelMatch"]))
    return HyperNode(
        spec.get("tier", 0),
        spec.get("tierName", ""),
        tuple(dict.fromkeys(children)),
        tuple(nodes),
        tuple(patterns),
        tuple(selectors),
    )


def child_in(member: Json) -> str:
    """The HyperNode that a member names, if it names one."""
    exact = (member.get("selector") or {}).get("exactMatch") or {}
    return str(exact.get("name", "")) if member.get("type") == HYPER_NODE else ""


def unread_members(obj: Json) -> Iterator[tuple[str, str]]:
    """The path of each member that `read_hypernode` can make nothing of, and why."""
    for index, member in enumerate(obj.get("spec", {}).get("members") or ()):
        if not member.get("selector"):
            yield f"spec.members[{index}]", "selects nothing, as it has no selector"
        elif member.get("type") == HYPER_NODE and not child_in(member):
            cause = "selects nothing: a member that is a HyperNode is found only by exactMatch"
            yield f"spec.members[{index}]", cause


@lru_cache(maxsize=4096)
def fault_in_pattern(pattern: str) -> str:
    try:
        re2.compile(pattern, _QUIET)
    except re2.error as error:
        (cause,) = error.args
        return cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
    return ""


class Fabric:
    """A HyperNode has one parent. A node may be in several trees, one for each network."""

    def __init__(self) -> None:
        self.hypernodes: dict[str, HyperNode] = {}
        self._labels: dict[str, Mapping[str, str]] = {}  # By node.
        self._finder: _Finder | None = None
        self._owners: dict[str, frozenset[str]] = {}  # By node, while there is a finder.
        self._domains: dict[str, Domain] | None = None

    def set_hypernode(self, name: str, hypernode: HyperNode | None) -> bool:
        """Returns whether that is news."""
        if hypernode == self.hypernodes.get(name):
            return False
        if hypernode:
            self.hypernodes[name] = hypernode
        else:
            del self.hypernodes[name]
        self._finder = self._domains = None
        return True

    def set_node(self, name: str, labels: Mapping[str, str] | None) -> None:
        before = self._owners.pop(name, None)
        if labels is None:
            self._labels.pop(name, None)
        else:
            self._labels[name] = labels
            if self._finder:
                self._owners[name] = self._finder.owners_of(name, labels)
        if self._owners.get(name) != before:
            self._domains = None

    def domains(self) -> Mapping[str, Domain]:
        """By name. It is the same object until one of them changes. Do not modify it."""
        if not self._finder:
            finder = self._finder = _Finder(self.hypernodes)
            self._owners = {name: finder.owners_of(name, of) for name, of in self._labels.items()}
        if self._domains is None:
            self._domains = _survey(self.hypernodes, self._owners)
        return self._domains


class _Finder:
    """Finds a node's HyperNodes without asking each."""

    def __init__(self, hypernodes: Mapping[str, HyperNode]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_label: dict[object, list[tuple[Selector, str]]] = defaultdict(list)
        self._by_pattern: list[str] = []
        self._patterns: Any = re2.Set.SearchSet(_roomy_options())
        for owner, hypernode in hypernodes.items():
            for name in hypernode.nodes:
                self._by_name[name].append(owner)
            for selector in hypernode.selectors:
                for label in selector.anchors() or [None]:  # None stands for any node.
                    self._by_label[label].append((selector, owner))
            for pattern in hypernode.patterns:
                if not fault_in_pattern(pattern):
                    self._patterns.Add(pattern)
                    self._by_pattern.append(owner)
        self._patterns.Compile()

    def owners_of(self, node: str, labels: Mapping[str, str]) -> frozenset[str]:
        owners = list(self._by_name.get(node, ()))
        if self._by_pattern:
            owners += (self._by_pattern[index] for index in self._patterns.Match(node) or ())
        for label in (None, *labels.items()) if self._by_label else ():
            owners += (owner for by, owner in self._by_label.get(label, ()) if by.matches(labels))
        return frozenset(owners)


def _roomy_options() -> Any:
    """All patterns share one automaton, and RE2's usual bound on memory is meant for one."""
    options = re2.Options()
    options.max_mem, options.log_errors = 2**30, False
    return options


def _survey(
    hypernodes: Mapping[str, HyperNode], owners: Mapping[str, frozenset[str]]
) -> dict[str, Domain]:
    domains = {
        name: Domain(name, each.tier, each.tier_name) for name, each in sorted(hypernodes.items())
    }
    for domain in domains.values():
        domain.children = [name for name in hypernodes[domain.name].children if name in domains]
        for child in domain.children:
            domains[child].parents.append(domain.name)
    for node, names in owners.items():
        for name in names:
            domains[name].own_nodes.append(node)

    for domain in domains.values():
        above = list(_ancestors(domain, domains))
        for each in (domain, *above):
            each.nodes.update(domain.own_nodes)
        for spoiled, fault in _faults_at(domain, hypernodes[domain.name], above):
            for each in spoiled:
                each.fault = each.fault or fault
    return domains


def _ancestors(domain: Domain, domains: Mapping[str, Domain]) -> Iterator[Domain]:
    """With itself, if it is in a cycle."""
    seen, to_see = set(), list(domain.parents)
    while to_see:
        if (name := to_see.pop()) not in seen:
            seen.add(name)
            to_see += domains[name].parents
            yield domains[name]


def _faults_at(
    domain: Domain, hypernode: HyperNode, above: list[Domain]
) -> Iterator[tuple[list[Domain], str]]:
    """Each with the domains that it spoils. Those below a fault are still what they say."""
    if any(each is domain for each in above):
        yield above, f"the HyperNode {domain.name} is in a cycle: it is a member of itself"
    if len(domain.parents) > 1:
        first, second, *_ = domain.parents
        yield above, f"the HyperNode {domain.name} has two parents, {first} and {second}"
    for fault in filter(None, map(fault_in_pattern, hypernode.patterns)):
        yield [domain, *above], f"the HyperNode {domain.name} has a bad pattern: {fault}"
