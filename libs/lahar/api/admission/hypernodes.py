"""Rules for HyperNodes.

Invariant: a HyperNode answers only for the members that it gains. A fault that came in past
admission must not keep anyone from editing the tree, least of all from repairing it.
"""

from collections.abc import Iterator, Mapping, Sequence

from lahar.api.admission.context import Context
from lahar.api.admission.report import Report
from lahar.api.hypernodes import child_in, read_hypernode, unread_members
from lahar.api.kinds import HYPER_NODE
from lahar.api.objects import Json

_MOST_NAMED = 8


def prepare_hypernode(hypernode: Json, report: Report) -> None:
    for path, cause in unread_members(hypernode):
        report.warn(path, cause)


def review_hypernode(obj: Json, current: Json | None, context: Context, report: Report) -> Json:
    name, tier = obj["metadata"]["name"], obj["spec"]["tier"]
    children = dict(_children_of(obj))
    had = set(read_hypernode(current).children if current else ())
    parents = context.hypernode_parents if children else {}
    way_down = _ways_down_to(name, parents)
    for child, path in children.items():
        others = [parent for parent in parents[child] if parent != name]
        if child not in had and child in way_down:
            report.refuse(path, f"would make a cycle: {_cycle(name, child, way_down)}")
        elif child not in had and others:
            cause = f"the HyperNode {child!r} would have two parents, {others[0]!r} and {name!r}"
            report.refuse(path, f"{cause}; take it out of one")
        elif (below := _tier_of(context.find(HYPER_NODE, child))) is not None and below >= tier:
            report.warn(path, f"{child!r} is of tier {below}, which is not below this one's {tier}")
    return obj


def _children_of(hypernode: Json) -> Iterator[tuple[str, str]]:
    for index, member in enumerate(hypernode["spec"]["members"]):
        if child := child_in(member):
            yield child, f"spec.members[{index}]"


def _tier_of(hypernode: Json | None) -> int | None:
    tier: int | None = (hypernode or {}).get("spec", {}).get("tier")
    return tier


def _ways_down_to(name: str, parents: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """For it and each HyperNode above it, the next one on the way to it."""
    way_down, to_see = {name: name}, [name]
    for below in to_see:
        for parent in parents.get(below, ()):
            if parent not in way_down:
                way_down[parent] = below
                to_see.append(parent)
    return way_down


def _cycle(name: str, child: str, way_down: Mapping[str, str]) -> str:
    steps = [name, child]
    while steps[-1] != name:
        if len(steps) == _MOST_NAMED:
            return " -> ".join([*steps, "...", name])
        steps.append(way_down[steps[-1]])
    return " -> ".join(steps)
