"""The annotations by which hierarchical drf places a queue. They owe nothing to `spec.parent`."""

import re
from typing import NamedTuple

from lahar.api.names import ROOT_QUEUE
from lahar.api.objects import Json, annotations_of

HIERARCHY = "volcano.sh/hierarchy"
HIERARCHY_WEIGHTS = "volcano.sh/hierarchy-weights"
MOST_LEVELS = 16

_POSITIVE_NUMBER = re.compile(r"(?=[0.]*+[1-9])[0-9]{1,18}+(\.[0-9]{1,18}+)?")


class Level(NamedTuple):
    name: str
    weight: float


def levels_of(queue: Json) -> list[Level]:
    """Those below root, the widest first. Raises ValueError if the annotations make no sense."""
    annotations = annotations_of(queue)
    if HIERARCHY not in annotations and HIERARCHY_WEIGHTS not in annotations:
        return []
    names = annotations.get(HIERARCHY, "").split("/")
    weights = annotations.get(HIERARCHY_WEIGHTS, "").split("/")
    if len(names) != len(weights) or not all(map(_POSITIVE_NUMBER.fullmatch, weights)):
        raise ValueError(f"needs one positive weight for each level of {HIERARCHY}, such as 1/2/8")
    levels = list(map(Level, names, map(float, weights)))[names[0] == ROOT_QUEUE :]
    if len(levels) > MOST_LEVELS:
        raise ValueError(f"has more than {MOST_LEVELS} levels below root")
    return levels


def usable_levels_of(queue: Json) -> list[Level]:
    """For a queue that may have come in past admission."""
    try:
        return levels_of(queue)
    except ValueError:
        return []


def path_of(queue: Json) -> tuple[str, ...]:
    return tuple(level.name for level in usable_levels_of(queue))
