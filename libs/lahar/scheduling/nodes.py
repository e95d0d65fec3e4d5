"""The nodes, as NumPy columns with one row a node."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import cast
from zlib import crc32

import numpy as np

from lahar.api.devices.cards import Ask, Shares
from lahar.api.hypernodes import Fabric
from lahar.api.node_terms import NodeTerm, Reach, labels_and_name
from lahar.api.objects import Json
from lahar.api.resources import PODS, Amounts, add, node_allocatable
from lahar.api.selectors import Requirement
from lahar.scheduling.arrays import Floats, Mask, Rows, padded, roomier
from lahar.scheduling.cards import NO_CARDS, CardColumns
from lahar.scheduling.categories import Categories
from lahar.scheduling.shapes import Constraints, Shape, Taint
from lahar.scheduling.topology.domains import Domains


@dataclass(frozen=True, slots=True)
class NodeSpec:
    """All of a Node that scheduling reads."""

    allocatable: Amounts = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    image_sizes: dict[str, int] = field(default_factory=dict)


_ABSENT = NodeSpec()


def read_node(node: Json) -> NodeSpec:
    spec = node.get("spec", {})
    return NodeSpec(
        allocatable=node_allocatable(node),
        labels=labels_and_name(node),
        taints=tuple(
            Taint(taint["key"], taint.get("value", ""), taint["effect"])
            for taint in spec.get("taints", ())
        ),
        cordoned=spec.get("unschedulable", False),
        image_sizes={
            name: image.get("sizeBytes", 0)
            for image in node.get("status", {}).get("images", ())
            for name in image.get("names") or ()  # Null for a dangling image.
        },
    )


class NodeColumns:
    """A row may stand for no node: it is spare, or only pods name it. `exists` tells."""

    def __init__(self) -> None:
        self.size = 0
        self.count = 0
        self.version = 0  # Moves when anything but usage changes.
        self.names: list[str] = []
        self.digests: Rows = np.zeros(0, np.intp)  # Of the names, and the same in every process.
        self.total: Amounts = {}
        self.total_used: Amounts = {}
        self.exists: Mask = np.zeros(0, bool)
        self.cordoned: Mask = np.zeros(0, bool)
        self.taints: Categories[tuple[Taint, ...]] = Categories(0)
        self.cards = CardColumns()
        self.fabric = Fabric()
        self.image_sizes: dict[str, dict[int, int]] = {}  # By image, then by row.
        self._labels: dict[str, Categories[str]] = {}
        self._allocatable: dict[str, Floats] = {}
        self._used: dict[str, Floats] = {}
        # Views of those, through which one cell is changed several times as fast.
        self._used_cells: dict[str, memoryview[float]] = {}
        self._held: dict[str, Floats] = {}  # The part of `_used` that is only held.
        self._zeros: Floats = np.zeros(0)
        self._specs: list[NodeSpec] = []
        self._row_of: dict[str, int] = {}
        self._spare_rows: list[int] = []
        self._touched = array("q")
        self._touches_dropped = 0
        self._domains: Domains | None = None

    @property
    def domains(self) -> Domains:
        found, known = self.fabric.domains(), self._domains
        if not known or known.found is not found or len(known.cell_of) != self.size:
            known = self._domains = Domains(found, self.size, self.rows_of)
        return known

    def allocatable(self, resource: str) -> Floats:
        return self._allocatable.get(resource, self._zeros)

    def used(self, resource: str) -> Floats:
        return self._used.get(resource, self._zeros)

    def in_use(self, resource: str) -> Floats:
        """As `used`, but it goes on showing every change."""
        return self._column(self._used, resource)

    def free(self, resource: str, rows: Rows | slice = slice(None)) -> Floats:
        return np.maximum(self.allocatable(resource)[rows] - self.used(resource)[rows], 0)

    def held(self, resource: str) -> Floats:
        return self._held.get(resource, self._zeros)

    def vacant(self, resource: str, rows: Rows | slice = slice(None)) -> Floats:
        """What is free, or only held."""
        taken = self.used(resource)[rows] - self.held(resource)[rows]
        return np.maximum(self.allocatable(resource)[rows] - taken, 0)

    def total_with_overhang(self) -> Amounts:
        """Pods on nodes that shrank or left count in their queues, so their room counts here."""

        def overhang(name: str) -> int:
            over = self.used(name) - self.held(name) - self.allocatable(name)
            return int(np.maximum(over, 0).sum())

        return {name: amount + overhang(name) for name, amount in self.total.items()}

    def slots(self, request: Mapping[str, int], *, if_empty: bool = False) -> Floats:
        """How many such pods each node has room for."""
        room = self.allocatable if if_empty else self.free
        slots: Floats = np.min([room(name) / amount for name, amount in request.items()], axis=0)
        return np.floor(slots)

    def room_for(self, shape: Shape, most: int, *, if_empty: bool = False) -> Floats:
        """As `slots`, but card by card. A count above `most` may be cut to that."""
        slots = self.slots(shape.request, if_empty=if_empty)
        if shape.ask:
            self.cut_to_cards(slots, shape.ask, most, if_empty=if_empty)
        return slots

    def cut_to_cards(self, slots: Floats, ask: Ask, most: int, *, if_empty: bool = False) -> None:
        """Lower each node's count, in place, to what its cards can serve."""
        rows = np.flatnonzero(slots)
        slots[rows] = np.minimum(slots[rows], self.cards.counts(ask, most, rows, if_empty=if_empty))

    def least_request(self, shape: Shape) -> Amounts:
        """The least that the pod's queue would be charged, on whichever cards it were put."""
        return shape.request | self.cards.least_charge(shape.ask) if shape.ask else shape.request

    @contextmanager
    def smallest_cards_first(self) -> Iterator[None]:
        self.cards.is_frugal = True
        self.outdate()
        try:
            yield
        finally:
            self.cards.is_frugal = False
            self.outdate()

    def label(self, key: str) -> Categories[str]:
        return self._labels.get(key) or Categories(self.size)

    def matching(self, term: NodeTerm) -> Mask:
        mask = self.exists.copy()
        for requirement in term:
            mask &= self._meeting(requirement)
        return mask

    def within(self, reach: Reach) -> Mask:
        mask = np.zeros(self.size, bool)
        for term in reach:
            mask |= self.matching(term)
        return mask

    def selected_by(self, constraints: Constraints) -> Mask:
        """The nodes that meet a pod's node selector and its required node affinity."""
        mask = self.matching(constraints.selector)
        if constraints.affinity is not None:
            mask &= self.within(constraints.affinity)
        return mask

    def untolerated(self, constraints: Constraints, *effects: str) -> Floats:
        """For each node, how many of its taints with these effects the pod does not tolerate."""
        return self.taints.measured(lambda taints: len(constraints.untolerated(taints, *effects)))

    def spec_of(self, name: str) -> NodeSpec | None:
        row = self._row_of.get(name)
        return self._specs[row] if row is not None and self.exists[row] else None

    def row_for(self, name: str) -> int:
        """The node's row, which is made if need be: a pod may be seen before its node."""
        if name not in self._row_of:
            if not self._spare_rows:
                self._grow()
            row = self._row_of[name] = self._spare_rows.pop()
            self.names[row], self.digests[row] = name, crc32(name.encode())
        return self._row_of[name]

    def rows_of(self, names: Iterable[str]) -> list[int]:
        """Of those that have one."""
        return [self._row_of[name] for name in names if name in self._row_of]

    def outdate(self) -> None:
        """Have all filters and preferences asked again."""
        self.version += 1

    def set_node(self, name: str, spec: NodeSpec | None) -> int:
        row = self.row_for(name)
        old, new = self._specs[row], spec or _ABSENT
        self._specs[row] = new
        self.version += 1
        self.count += (spec is not None) - bool(self.exists[row])
        self.exists[row], self.cordoned[row] = spec is not None, new.cordoned
        self.taints.set(row, new.taints or None)
        self.fabric.set_node(name, spec.labels if spec else None)
        add(self.total, old.allocatable, -1)
        add(self.total, new.allocatable)
        for resource in old.allocatable.keys() | new.allocatable.keys():
            self._column(self._allocatable, resource)[row] = new.allocatable.get(resource, 0)
        for key in old.labels.keys() | new.labels.keys():
            self._set_label(row, key, new.labels.get(key))
        for image in old.image_sizes:
            del self.image_sizes[image][row]
            if not self.image_sizes[image]:
                del self.image_sizes[image]
        for image, size in new.image_sizes.items():
            self.image_sizes.setdefault(image, {})[row] = size
        if spec is None:
            self.cards.stock(row, NO_CARDS)
        self.recycle(row)
        return row

    def recycle(self, row: int) -> None:
        """Give the row up, if its node and its pods are all gone."""
        if not self.exists[row] and not self.used(PODS)[row]:
            del self._row_of[self.names[row]]
            self._spare_rows.append(row)

    def forget_idle_resources(self) -> None:
        """Drop the columns of those that no node has and no pod uses. Not during a trial."""
        for resource in (self._allocatable.keys() | self._used.keys()) - self.total.keys():
            if not self.used(resource).any():
                for columns in (self._allocatable, self._used, self._used_cells, self._held):
                    columns.pop(resource, None)

    def charge(self, row: int, request: Mapping[str, int], times: int, shares: Shares = ()) -> None:
        if shares:
            self.cards.charge(row, shares, times)
        cells = self._used_cells
        for resource, amount in request.items():
            (cells.get(resource) or self._cells_of(resource))[row] += amount * times
        self._touched.append(row)

    def charge_each(self, rows: list[int], request: Mapping[str, int]) -> None:
        for resource, amount in request.items():
            cells = self._used_cells.get(resource) or self._cells_of(resource)
            for row in rows:
                cells[row] += amount
        self._touched.extend(rows)

    def hold(self, rows: Rows, amounts: Mapping[str, Floats], times: int) -> None:
        for resource, on_rows in amounts.items():
            for columns in (self._used, self._held):
                self._column(columns, resource)[rows] += on_rows * times
        self._touched.extend(rows.tolist())

    def touched_since(self, mark: int) -> tuple[Rows | None, int]:
        """The rows whose usage has changed (None: take them all), and the mark for next time."""
        touched = self._touched
        if len(touched) > 4 * self.size:
            self._touches_dropped += len(touched) - self.size
            del touched[: len(touched) - self.size]
        start, now = mark - self._touches_dropped, self._touches_dropped + len(touched)
        if start < 0 or now - mark > self.size // 2:
            return None, now
        return np.frombuffer(touched[start:], np.intp), now

    def _meeting(self, requirement: Requirement) -> Mask:
        column = self.label(requirement.key)
        match requirement.operator:
            case "In":
                return column.holding(requirement.values)
            case "NotIn":
                return ~column.holding(requirement.values)
            case "Exists":
                return column.codes > 0
            case "DoesNotExist":
                return column.codes < 1
        return column.measured(requirement.accepts) > 0

    def _set_label(self, row: int, key: str, value: str | None) -> None:
        column = self._labels[key] = self.label(key)
        column.set(row, value)
        if not column:
            del self._labels[key]

    def _cells_of(self, resource: str) -> "memoryview[float]":
        cells = self._used_cells[resource] = cast("memoryview[float]", self.in_use(resource).data)
        return cells

    def _column(self, columns: dict[str, Floats], resource: str) -> Floats:
        if resource not in columns:
            columns[resource] = np.zeros(self.size)
        return columns[resource]

    def _grow(self) -> None:
        old, size = self.size, roomier(self.size)
        self.size = size
        self.version += 1
        self.names += [""] * (size - old)
        self._specs += [_ABSENT] * (size - old)
        self._spare_rows = list(reversed(range(old, size)))
        self.exists, self.cordoned = padded(self.exists, size), padded(self.cordoned, size)
        self._zeros, self.digests = np.zeros(size), padded(self.digests, size)
        for columns in (self._allocatable, self._used, self._held):
            columns.update({name: padded(column, size) for name, column in columns.items()})
        self._used_cells.clear()
        self.taints.grow(size)
        self.cards.grow(size)
        for label in self._labels.values():
            label.grow(size)


class NodeUsage:
    """Some nodes, as they would be with a pod on each. Every array has one item a node."""

    def __init__(
        self, nodes: NodeColumns, rows: Rows | slice, request: Amounts, copies: Floats | int = 1
    ) -> None:
        self.rows = rows
        self.columns = nodes
        self._allocatable: dict[str, Floats] = {}
        self._used: dict[str, Floats] = {}
        self._fills: dict[str, Floats] = {}
        for name, amount in request.items():
            self._allocatable[name] = nodes.allocatable(name)[rows]
            # NumPy is slower with a Python integer, whose range it must check.
            self._used[name] = nodes.used(name)[rows] + copies * float(amount)

    def allocatable(self, resource: str) -> Floats:
        known = self._allocatable.get(resource)
        return self.columns.allocatable(resource)[self.rows] if known is None else known

    def used(self, resource: str) -> Floats:
        """With the pod."""
        known = self._used.get(resource)
        return self.columns.used(resource)[self.rows] if known is None else known

    def fill(self, resource: str) -> Floats:
        """The share that is used, with the pod."""
        if resource not in self._fills:
            room = np.maximum(self.allocatable(resource), 1.0)
            self._fills[resource] = self.used(resource) / room
        return self._fills[resource]

    def overfull(self) -> Mask:
        resources = iter(self._used)
        first = next(resources)
        over = self._used[first] > self._allocatable[first]
        for resource in resources:
            over |= self._used[resource] > self._allocatable[resource]
        return over
