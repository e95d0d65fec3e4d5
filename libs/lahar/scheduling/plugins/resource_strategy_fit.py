"""resource-strategy-fit: pack some resources and spread others."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import orjson

from lahar.api.changes import Change
from lahar.api.errors import shorten
from lahar.api.kinds import POD
from lahar.api.resources import CPU, MEMORY
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats
from lahar.scheduling.extension_points import Rejection
from lahar.scheduling.nodes import NodeColumns, NodeUsage
from lahar.scheduling.plugins.scarce_resources import Avoidance, Proportions
from lahar.scheduling.records import NO_ROW, Gang
from lahar.scheduling.shapes import Constraints, Shape
from lahar.scheduling.state import ClusterState

SCORING_TYPE = "volcano.sh/resource-strategy-scoring-type"
WEIGHTS = "volcano.sh/resource-strategy-weight"
_LEAST, _MOST = _TYPES = ("LeastAllocated", "MostAllocated")
_LARGEST_WEIGHT = 10**6


class _Strategy(NamedTuple):
    type: str
    weight: float


class _Wishes(NamedTuple):
    """What a pod's annotations put in the place of the config."""

    type: str | None = None
    weights: Mapping[str, float] | None = None
    fault: str | None = None


_UNLISTED = _Strategy(_LEAST, 0)
_USUAL = dict.fromkeys((CPU, MEMORY), _Strategy(_LEAST, 1))


class ResourceStrategyFit:
    pod_annotations = (SCORING_TYPE, WEIGHTS)

    def __init__(self, arguments: Arguments) -> None:
        self._weight = arguments.number("resourceStrategyFitWeight", 10)
        self._strategies = _read_strategies(arguments.section("resources")) or _USUAL
        prefixes = (name[:-1] for name in self._strategies if name.endswith("*"))
        self._prefixes = sorted(prefixes, key=len, reverse=True)
        self._avoidance = Avoidance(arguments.section("sra"))
        self._proportions = Proportions(arguments.section("proportional"))
        self.kinds = frozenset({POD} if self._proportions.resources else ())

    def observe(self, change: Change, state: ClusterState) -> None:
        """A pod that takes a scarce unit lets others have what was kept for it."""
        pod = state.pods.get(change.key)
        if pod and pod.row != NO_ROW and not self._proportions.binds(pod.shape):
            state.openings.freed_rows.add(pod.row)

    def fault_in(self, gang: Gang) -> str | None:
        faults = (_wishes_in(shape.constraints.annotations).fault for _, shape in gang.batches)
        return next(filter(None, faults), None)

    def reject(self, constraints: Constraints, nodes: NodeColumns) -> Iterator[Rejection]:
        """For where `fault_in` is not asked: a gang that has started, and the agent scheduler."""
        if fault := _wishes_in(constraints.annotations).fault:
            yield Rejection(fault, nodes.exists)

    def reject_used(self, shape: Shape, nodes: NodeUsage) -> Rejection:
        return self._proportions.reject(shape, nodes)

    def prefer(self, shape: Shape, nodes: NodeColumns) -> Floats | float:
        return self._avoidance.prefer(nodes)

    def score(self, shape: Shape, nodes: NodeUsage) -> Floats | float:
        wishes = _wishes_in(shape.constraints.annotations)
        score: Floats | float = 0.0
        total = 0.0
        for name in shape.request:
            usual = self._strategy_for(name)
            if weight := usual.weight if wishes.weights is None else wishes.weights.get(name, 0):
                fill = nodes.fill(name)
                score = score + weight * (
                    fill if (wishes.type or usual.type) == _MOST else 1 - fill
                )
                total += weight
        return score * (MAX_SCORE * self._weight / total) if total else 0.0

    def _strategy_for(self, resource: str) -> _Strategy:
        """Its own, or else that of the longest prefix."""
        patterns = (f"{prefix}*" for prefix in self._prefixes if resource.startswith(prefix))
        strategies = self._strategies
        return strategies.get(resource) or strategies.get(next(patterns, ""), _UNLISTED)


def _read_strategies(resources: Arguments) -> dict[str, _Strategy]:
    strategies = {}
    for name in resources.given():
        if name in ("", "*") or "*" in name[:-1]:
            resources.complain(name, "must be a resource, or the start of one and then one *")
        given = resources.section(name)
        strategies[name] = _Strategy(
            given.choice("type", _TYPES, _LEAST), given.number("weight", 1)
        )
    return strategies


@lru_cache(maxsize=256)
def _wishes_in(annotations: tuple[tuple[str, str], ...]) -> _Wishes:
    given = dict(annotations)

    def refusal(key: str, expected: str) -> _Wishes:
        value = shorten(repr(given[key]))
        return _Wishes(fault=f"the pod annotation {key} must be {expected}, not {value}")

    if given.get(SCORING_TYPE, _LEAST) not in _TYPES:
        return refusal(SCORING_TYPE, " or ".join(_TYPES))
    weights = None
    if WEIGHTS in given and (weights := _parse_weights(given[WEIGHTS])) is None:
        return refusal(
            WEIGHTS, f'JSON such as {{"cpu": 2}}, with weights from 0 to {_LARGEST_WEIGHT}'
        )
    return _Wishes(given.get(SCORING_TYPE), weights)


def _parse_weights(text: str) -> Mapping[str, float] | None:
    try:
        weights = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    is_valid = isinstance(weights, dict) and all(
        type(each) in (int, float) and 0 <= each <= _LARGEST_WEIGHT for each in weights.values()
    )
    return weights if is_valid else None
