"""Plain facts about a node."""

from lahar.api.names import LOCAL_NODE
from lahar.api.objects import Json, labels_of


def is_local(node: Json) -> bool:
    """Whether its pods are real processes on the machine of the node runner."""
    return labels_of(node).get(LOCAL_NODE) == "true"
