"""The HyperNodes as arrays, so that one pass over the nodes gives a sum for every domain."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from lahar.api.hypernodes import Domain
from lahar.scheduling.arrays import Floats, Mask, Rows
from lahar.scheduling.topology.terms import Bound

_MOST_BOUNDS = 256


class Reach(NamedTuple):
    """What a bound allows. A *plot* is what one of its widest domains shares with any domain."""

    allowed: Mask
    top_of: Rows  # For each allowed domain: the widest allowed one that it is in.
    entry_cells: Rows
    entry_plots: Rows
    plot_tops: Rows
    plot_domains: Rows


class Domains:
    """Domains are numbered by name. The last is the root, which has every node.

    A *cell* is the nodes that are in the same domains: with one tree, those of a leaf.
    """

    def __init__(
        self, found: Mapping[str, Domain], size: int, rows_of: Callable[[Iterable[str]], list[int]]
    ) -> None:
        self.found = found
        listed = list(found.values())
        self.root = root = len(listed)
        self.names = [*found, ""]
        tiers = [each.tier for each in listed]
        self.tiers: Rows = np.array([*tiers, max(tiers, default=0) + 1])
        self.tier_names = [*(each.tier_name for each in listed), ""]
        self.faults = {index: each.fault for index, each in enumerate(listed) if each.fault}
        self.lines = _lines(listed)  # For each domain: itself, its parent, and so on to the root.
        self.is_leaf: Mask = np.ones(root + 1, bool)
        self.is_leaf[[*self.lines[:, 1], *self.faults]] = False

        above: dict[int, list[int]] = defaultdict(list)
        for index, domain in enumerate(listed):
            for row in rows_of(domain.nodes):
                above[row].append(index)
        cells: dict[tuple[int, ...], int] = {(root,): 0}
        self.cell_of: Rows = np.zeros(size, np.intp)
        self.cell_of[list(above)] = [
            cells.setdefault((*each, root), len(cells)) for each in above.values()
        ]
        self.above = list(cells)  # By cell.
        self.entry_cells: Rows = np.repeat(np.arange(len(cells)), list(map(len, cells)))
        self.entry_domains: Rows = np.fromiter(chain.from_iterable(cells), np.intp)
        self._reaches: dict[tuple[Bound, bool], Reach] = {}

    def __len__(self) -> int:
        return self.root + 1

    def by_cell(self, by_row: Floats) -> Floats:
        return np.bincount(self.cell_of, by_row, len(self.above)).astype(float, copy=False)

    def sums(self, by_cell: Floats) -> Floats:
        sums = np.bincount(self.entry_domains, by_cell[self.entry_cells], len(self))
        return sums.astype(float, copy=False)

    def cells_in(self, domain: int) -> Mask:
        cells = np.zeros(len(self.above), bool)
        cells[self.entry_cells[self.entry_domains == domain]] = True
        return cells

    def cells_in_any(self, domains: Mask) -> Mask:
        cells = np.zeros(len(self.above), bool)
        cells[self.entry_cells[domains[self.entry_domains]]] = True
        return cells

    def around(self, rows: Rows) -> Mask:
        """The domains that have all of these nodes."""
        counts = np.bincount(self.cell_of[rows], minlength=len(self.above))
        has_all: Mask = self.sums(counts.astype(float)) == len(rows)
        return has_all

    def reach(self, bound: Bound, *, despite_faults: bool = False) -> Reach:
        if (key := (bound, despite_faults)) not in self._reaches:
            if len(self._reaches) >= _MOST_BOUNDS:
                self._reaches.clear()
            allowed = self._allowed(bound)
            allowed[list(self.faults)] &= despite_faults
            self._reaches[key] = self._plotted(allowed)
        return self._reaches[key]

    def _allowed(self, bound: Bound) -> Mask:
        if not bound.is_hard:
            return np.ones(len(self), bool)
        if not bound.tier_name:
            # With no HyperNode at all, nothing says that any two nodes are close.
            within: Mask = (self.tiers <= (bound.tier or 0)) & bool(self.found)
            return within
        names = np.array(self.tier_names, object)
        if not (is_named := names == bound.tier_name).any():
            return np.zeros(len(self), bool)
        # Two networks may each have a tier of that number, and the name says which is meant.
        tier = self.tiers[is_named].max()
        allowed: Mask = (self.tiers < tier) | ((self.tiers == tier) & (is_named | (names == "")))
        return allowed

    def _plotted(self, allowed: Mask) -> Reach:
        top_of = self.lines[:, 0]
        for ancestors in self.lines.T:
            top_of = np.where(allowed[ancestors], ancestors, top_of)
        tops = set(top_of[allowed].tolist())
        plots: dict[tuple[int, int], int] = {}
        entries = [
            (cell, plots.setdefault((top, domain), len(plots)))
            for cell, above in enumerate(self.above)
            for top in tops.intersection(above)
            for domain in above
        ]
        columns = (np.array(each, np.intp).reshape(-1, 2).T for each in (entries, list(plots)))
        return Reach(allowed, top_of, *chain.from_iterable(columns))


def _lines(listed: list[Domain]) -> Rows:
    """A domain with a fault has no children here, so no line runs in a circle."""
    root, index_of = len(listed), {each.name: index for index, each in enumerate(listed)}
    sound = (
        [index_of[p] for p in each.parents if not listed[index_of[p]].fault] for each in listed
    )
    parents = np.array([*(each[0] if each else root for each in sound), root])
    columns = [np.arange(root + 1), parents]
    while (columns[-1] != root).any():
        columns.append(parents[columns[-1]])
    return np.stack(columns, axis=1)
