"""network-topology-aware: gangs keep to their tiers, and all pods fill HyperNodes that are in use.

The engine does the arranging. This plugin switches that on, and says which domains are fuller.
"""

import numpy as np

from lahar.api.resources import CPU, MEMORY
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.shapes import Shape
from lahar.scheduling.topology.domains import Domains

_PREFIX = "hypernode.binpack."


class NetworkTopology:
    def __init__(self, arguments: Arguments) -> None:
        self._weight = arguments.number("weight", 1)
        self._weights = {name: arguments.number(_PREFIX + name, 1) for name in (CPU, MEMORY)}
        for name in arguments.names(f"{_PREFIX}resources"):
            self._weights[name] = arguments.number(f"{_PREFIX}resources.{name}", 1)
        self._packs_all = arguments.flag(f"{_PREFIX}normal-pod.enable", True)
        self._fading = arguments.number(f"{_PREFIX}normal-pod.fading", 0.8)
        self._parts: tuple[Domains, Floats, Floats] | None = None

    def score_domains(self, shape: Shape, nodes: NodeColumns) -> Floats | None:
        return self._fills(shape, nodes) if self._weight else None

    def score_neighbourhoods(self, shape: Shape, nodes: NodeColumns) -> Floats | None:
        if not (self._packs_all and self._weight and nodes.fabric.hypernodes):
            return None
        domains = nodes.domains
        parts, rest = self._parts_of(domains)
        fills = self._fills(shape, nodes)[domains.entry_domains]
        by_cell = np.bincount(domains.entry_cells, parts * fills) + rest
        scores: Floats = (by_cell * MAX_SCORE * self._weight)[domains.cell_of]
        return scores

    def _fills(self, shape: Shape, nodes: NodeColumns) -> Floats:
        """With the pod, and of the resources that it asks for."""
        domains = nodes.domains
        asked = {name: self._weights[name] for name in shape.request if self._weights.get(name)}
        fills = np.zeros(len(domains))
        for name, weight in asked.items():
            used = domains.sums(domains.by_cell(nodes.used(name))) + shape.request[name]
            there = domains.sums(domains.by_cell(nodes.allocatable(name)))
            fills += used / np.maximum(there, used) * (weight / sum(asked.values()))
        return fills

    def _parts_of(self, domains: Domains) -> tuple[Floats, Floats]:
        """Each domain's part in its cells' scores; and for each cell, that of the tiers it lacks.

        Those count as full, so that nodes outside the network are used up first.
        """
        if not self._parts or self._parts[0] is not domains:
            tiers, ranks = np.unique(domains.tiers, return_inverse=True)
            weights = self._fading ** np.minimum(tiers - tiers[0], 32).astype(float)
            weights[-1] = 0  # The root's.
            entry_ranks = ranks[domains.entry_domains]
            _, peers, counts = np.unique(
                domains.entry_cells * len(tiers) + entry_ranks,
                return_inverse=True,
                return_counts=True,
            )
            parts = weights[entry_ranks] / weights.sum() / counts[peers]
            self._parts = domains, parts, 1 - np.bincount(domains.entry_cells, parts).astype(float)
        return self._parts[1:]
