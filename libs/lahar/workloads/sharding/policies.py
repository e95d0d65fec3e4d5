"""Which nodes a shard wants. Limits, preferences and hysteresis are the same under every policy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from lahar.api.admission import is_name
from lahar.api.errors import shorten
from lahar.api.selectors import parse_selector
from lahar.workloads.sharding.nodes import Node

PINNED, WANTED, NEVER = -math.inf, 0.0, math.inf


@dataclass(frozen=True, slots=True)
class SchedulerConfig:
    """One entry of --scheduler-configs."""

    name: str
    type: str
    min_util: float
    max_util: float
    prefer_warmup: bool
    min_nodes: int
    max_nodes: int


@runtime_checkable
class ShardPolicy(Protocol):
    def distance(self, node: Node) -> float:
        """PINNED, WANTED, NEVER, or how far the node is from being wanted, up to about 1."""


# It is given the policy's argument, and raises ValueError if that is bad.
PolicyFactory = Callable[[SchedulerConfig, str], ShardPolicy]


class ByUtilisation:
    def __init__(self, config: SchedulerConfig, argument: str) -> None:
        if argument:
            raise ValueError("utilisation takes no argument; its range is min_util to max_util")
        self._lowest, self._highest = config.min_util, config.max_util

    def distance(self, node: Node) -> float:
        # Rounded, or 0.65 would be a little more than 0.05 from 0.6.
        outside = max(self._lowest - node.utilisation, node.utilisation - self._highest)
        return max(round(outside, 6), WANTED)


class ByName:
    def __init__(self, _config: SchedulerConfig, argument: str) -> None:
        self.names = frozenset(map(str.strip, argument.split(",")))
        for name in sorted(self.names):
            if not is_name(name):
                raise ValueError(f"{shorten(name)!r} is not the name of a node")

    def distance(self, node: Node) -> float:
        return PINNED if node.name in self.names else NEVER


class BySelector:
    def __init__(self, _config: SchedulerConfig, argument: str) -> None:
        self._selector = parse_selector(argument)
        if not self._selector.requirements:
            raise ValueError("needs a label selector, such as pool=agents")

    def distance(self, node: Node) -> float:
        return PINNED if self._selector.matches(node.labels) else NEVER


BUILT_IN: dict[str, PolicyFactory] = {
    "utilisation": ByUtilisation,
    "nodes": ByName,
    "selector": BySelector,
}
