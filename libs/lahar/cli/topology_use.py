"""How much of each network domain is in use. No I/O."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from lahar.api.devices.families import held_request
from lahar.api.errors import LaharError, unknown
from lahar.api.hypernodes import Domain, Fabric, read_hypernode, unread_members
from lahar.api.kinds import DAEMON_SET, NODE
from lahar.api.objects import Json, controller_of, key_of, labels_of
from lahar.api.pods import ENDED_PHASES, node_of, phase_of
from lahar.api.resources import Amounts, add, node_allocatable
from lahar.client.states import is_in_state

# Their pods are on every node, however empty. A Node owns its static pods.
_OWNERS_OF_FIXTURES = (DAEMON_SET, NODE)


@dataclass(slots=True)
class Use:
    nodes: int = 0
    free_nodes: int = 0
    allocatable: Amounts = field(default_factory=dict)
    used: Amounts = field(default_factory=dict)


class Survey:
    """`pods` is None for a caller who may not see them."""

    def __init__(
        self, hypernodes: Sequence[Json], nodes: Sequence[Json], pods: Sequence[Json] | None
    ) -> None:
        self.knows_use = pods is not None
        self._objects = {key_of(each): each for each in hypernodes}
        self._fabric = Fabric()
        self._uses: dict[str, Use] = {}
        for name, hypernode in self._objects.items():
            self._fabric.set_hypernode(name, read_hypernode(hypernode))
        for node in nodes:
            self._fabric.set_node(key_of(node), labels_of(node))
            self._uses[key_of(node)] = Use(1, int(_takes_pods(node)), node_allocatable(node))
        for pod in pods or ():
            if (use := self._uses.get(node_of(pod))) and phase_of(pod) not in ENDED_PHASES:
                add(use.used, held_request(pod))
                if (controller_of(pod) or {}).get("kind") not in _OWNERS_OF_FIXTURES:
                    use.free_nodes = 0
        self.domains = self._fabric.domains()

    def use_of(self, nodes: Iterable[str]) -> Use:
        total = Use()
        for use in map(self._uses.__getitem__, nodes):
            total.nodes += 1
            total.free_nodes += use.free_nodes
            add(total.allocatable, use.allocatable)
            add(total.used, use.used)
        return total

    def nodes_in_none(self) -> set[str]:
        return set(self._uses).difference(*(each.own_nodes for each in self.domains.values()))

    def walk(self, top: str = "") -> list[tuple[int, Domain]]:
        """Each domain once, after its parent, with its depth. The highest trees come first."""
        if top and top not in self.domains:
            raise LaharError(unknown("HyperNode", top, self.domains))
        # Those in a cycle are below no root, and so come last.
        by_rank = sorted(self.domains.values(), key=lambda each: (bool(each.parents), -each.tier))
        to_see = [(0, each) for each in reversed([self.domains[top]] if top else by_rank)]
        seen: dict[str, tuple[int, Domain]] = {}
        while to_see:
            depth, domain = to_see.pop()
            if domain.name not in seen:
                seen[domain.name] = depth, domain
                to_see += ((depth + 1, self.domains[name]) for name in reversed(domain.children))
        return list(seen.values())

    def warnings_on(self, name: str) -> Iterator[str]:
        """Of the members that come to nothing."""
        yield from (f"{path} {cause}" for path, cause in unread_members(self._objects[name]))
        hypernode = self._fabric.hypernodes[name]
        yield from _absent("HyperNode", hypernode.children, self.domains)
        yield from _absent("node", hypernode.nodes, self._uses)


def _takes_pods(node: Json) -> bool:
    is_down = is_in_state(node, "Ready", "False") or is_in_state(node, "Ready", "Unknown")
    return not (is_down or node.get("spec", {}).get("unschedulable"))


def _absent(what: str, named: Iterable[str], present: Collection[str]) -> Iterator[str]:
    if absent := [name for name in named if name not in present]:
        more = f", nor {len(absent) - 1} more that it names" if absent[1:] else ""
        yield f"there is no {what} {absent[0]}{more}"
