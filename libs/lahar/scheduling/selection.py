"""The pods that one trial tries to place, and how a trial falls short."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lahar.api.resources import Amounts, add, total_of
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.records import Batch, Gang, Pod, Seats
from lahar.scheduling.shapes import Shape
from lahar.scheduling.topology.layout import Part
from lahar.scheduling.waits import Wait

Selection = Mapping[Batch, Sequence[Pod]]


class Shortage(NamedTuple):
    """Only `fitting` of a batch's selected pods can be placed."""

    batch: Batch
    fitting: int
    wait: Wait
    may_be_waived: bool = False  # Only a soft limit is in the way, of which nothing is used.
    part: Part | None = None  # If only this one is stuck, beside its own placed pods.


def gang_of(selection: Selection) -> Gang:
    return next(iter(selection.values()))[0].gang


def is_confined(selection: Selection) -> bool:
    """Whether its gang has a hard bound."""
    layout = gang_of(selection).layout
    return bool(layout and layout.is_hard)


def charge_of(seats: Seats) -> Amounts:
    """As `request_of`, but with what the pods' shares of cards come to."""
    return total_of(pod.shape.given(shares).request for pod, _, shares in seats)


def request_of(selection: Selection) -> Amounts:
    total: Amounts = {}
    for batch, pods in selection.items():
        add(total, batch.shape.request, len(pods))
    return total


def least_charge_of(selection: Selection, nodes: NodeColumns) -> Amounts:
    """As `charge_of`, before the pods have seats."""
    total: Amounts = {}
    for batch, pods in selection.items():
        add(total, nodes.least_request(batch.shape), len(pods))
    return total


def count_by_shape(selection: Selection) -> dict[Shape, int]:
    counts: dict[Shape, int] = {}
    for batch, pods in selection.items():
        counts[batch.shape] = counts.get(batch.shape, 0) + len(pods)
    return counts


def blame(selection: Selection, resource: str, excess: int, wait: Wait) -> Shortage:
    """Put an excess of a resource down to the batch whose pods ask for the most of it."""
    batch = max(selection, key=lambda each: each.shape.request.get(resource, 0))
    too_many = -(-excess // batch.shape.request.get(resource, excess))
    return Shortage(batch, max(len(selection[batch]) - too_many, 0), wait)
