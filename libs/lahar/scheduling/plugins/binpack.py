"""binpack: fuller nodes score higher, judged on the resources that the pod asks for."""

from functools import lru_cache

from lahar.api.resources import CPU, MEMORY
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats
from lahar.scheduling.nodes import NodeUsage
from lahar.scheduling.shapes import Shape


class Binpack:
    def __init__(self, arguments: Arguments) -> None:
        self._weight = arguments.number("binpack.weight", 1)
        self._weights = {name: arguments.number(f"binpack.{name}", 1) for name in (CPU, MEMORY)}
        for name in filter(None, map(str.strip, arguments.text("binpack.resources").split(","))):
            self._weights[name] = arguments.number(f"binpack.resources.{name}", 1)
        self._factors_for = lru_cache(self._factors)

    def score(self, shape: Shape, nodes: NodeUsage) -> Floats | float:
        score: Floats | None = None
        for name, factor in self._factors_for(tuple(shape.request)):
            part = nodes.fill(name) * factor
            score = part if score is None else score + part
        return 0.0 if score is None else score

    def _factors(self, resources: tuple[str, ...]) -> list[tuple[str, float]]:
        asked = {name: self._weights[name] for name in resources if self._weights.get(name)}
        total = sum(asked.values())
        return [(name, MAX_SCORE * self._weight * each / total) for name, each in asked.items()]
