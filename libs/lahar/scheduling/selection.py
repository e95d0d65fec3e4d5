"""The pods that one trial tries to place, and how a trial falls short."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lahar.api.resources import Amounts, add
from lahar.scheduling.records import Batch, Pod
from lahar.scheduling.shapes import Shape
from lahar.scheduling.waits import Wait

Selection = Mapping[Batch, Sequence[Pod]]


class Shortage(NamedTuple):
    """Only `fitting` of a batch's selected pods can be placed."""

    batch: Batch
    fitting: int
    wait: Wait


def request_of(selection: Selection) -> Amounts:
    total: Amounts = {}
    for batch, pods in selection.items():
        add(total, batch.shape.request, len(pods))
    return total


def count_by_shape(selection: Selection) -> dict[Shape, int]:
    counts: dict[Shape, int] = {}
    for batch, pods in selection.items():
        counts[batch.shape] = counts.get(batch.shape, 0) + len(pods)
    return counts


def blame(selection: Selection, resource: str, excess: int, wait: Wait) -> Shortage:
    """Put an excess of a resource down to the batch whose pods ask for the most of it."""
    batch = max(selection, key=lambda each: each.shape.request.get(resource, 0))
    too_many = -(-excess // batch.shape.request[resource])
    return Shortage(batch, max(len(selection[batch]) - too_many, 0), wait)
