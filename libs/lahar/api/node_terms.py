"""Node selector terms, as pods and volumes have them."""

from collections.abc import Mapping

from lahar.api.objects import Json, labels_of
from lahar.api.selectors import Requirement, Selector, requirements_of

# Stands for `matchFields: metadata.name`. No label can have this key.
NODE_NAME = "(name)"

NodeTerm = tuple[Requirement, ...]
Reach = tuple[NodeTerm, ...]
"""The nodes that meet any one of the terms."""

ANYWHERE: Reach = ((),)
NOWHERE: Reach = ()
_NO_NODE: NodeTerm = (Requirement(NODE_NAME, "In", ()),)


def node_term(term: Json) -> NodeTerm:
    on_name = (field | {"key": NODE_NAME} for field in term.get("matchFields", ()))
    return requirements_of([*term.get("matchExpressions", ()), *on_name]) or _NO_NODE


def labels_and_name(node: Json) -> dict[str, str]:
    """What terms are matched against."""
    return labels_of(node) | {NODE_NAME: node["metadata"]["name"]}


def only_node(name: str) -> Reach:
    return ((Requirement(NODE_NAME, "In", (name,)),),)


def within_both(one: Reach, other: Reach) -> Reach:
    return tuple(term + more for term in one for more in other)


def reaches(reach: Reach, labels: Mapping[str, str]) -> bool:
    return any(Selector(term).matches(labels) for term in reach)
