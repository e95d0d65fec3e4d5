"""The two parts of resource-strategy-fit that keep ordinary pods out of the way of devices."""

import numpy as np

from lahar.api.resources import CPU, MEMORY, PODS
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats
from lahar.scheduling.extension_points import Rejection
from lahar.scheduling.nodes import NodeColumns, NodeUsage
from lahar.scheduling.shapes import Shape

_UNITS = {CPU: 1000, MEMORY: 10**9}  # Proportions are in cores and in GB.


class Avoidance:
    """sra: the fewer kinds of scarce resource a node has, the higher it scores."""

    def __init__(self, arguments: Arguments) -> None:
        is_on, resources = _read_resources(arguments)
        self._weight = arguments.number("weight", 1) * is_on
        weights = arguments.section("resourceWeight")
        self._weights = {name: weights.number(name, 1) for name in resources}

    def prefer(self, nodes: NodeColumns) -> Floats | float:
        total = sum(self._weights.values())
        if not (total and self._weight):
            return 0.0
        lacking = np.zeros(nodes.size)
        for name, weight in self._weights.items():
            lacking += weight * (nodes.allocatable(name) == 0)
        return lacking * (MAX_SCORE * self._weight / total)


class Proportions:
    """proportional: each idle unit of a scarce resource keeps some CPU and memory for itself."""

    def __init__(self, arguments: Arguments) -> None:
        is_on, resources = _read_resources(arguments)
        rates = arguments.section("resourceProportion")
        self._kept = {
            (scarce, name): rates.number(f"{scarce}.{name}", 1) * unit
            for scarce in resources
            for name, unit in _UNITS.items()
        }
        self._cause = f"its free cpu or memory is kept for its idle {' or '.join(resources)}"
        self.resources = frozenset(resources if is_on else ())

    def binds(self, shape: Shape) -> bool:
        return bool(self.resources) and self.resources.isdisjoint(shape.request)

    def reject(self, shape: Shape, nodes: NodeUsage) -> Rejection:
        short = np.zeros(len(nodes.used(PODS)), bool)
        for (scarce, name), kept in self._kept.items() if self.binds(shape) else ():
            if name in shape.request:
                short |= _left(nodes, name) < _left(nodes, scarce) * kept
        return Rejection(self._cause, short)


def _read_resources(arguments: Arguments) -> tuple[bool, list[str]]:
    is_on, resources = arguments.flag("enable", False), arguments.names("resources")
    if is_on and not resources:
        arguments.complain("resources", "must name a resource, such as nvidia.com/gpu")
    elif resources and not arguments.given("enable"):
        arguments.no_effect("resources", "enable is not set")
    return is_on, resources


def _left(nodes: NodeUsage, resource: str) -> Floats:
    return np.maximum(nodes.allocatable(resource) - nodes.used(resource), 0)
