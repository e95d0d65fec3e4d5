"""rescheduling: has shuffle move pods from nodes that are measured to be busy to idle ones."""

import math
from collections.abc import Iterable

import numpy as np

from lahar.api.changes import Change
from lahar.api.times import format_duration
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.plugins.conformance import Conformance
from lahar.scheduling.plugins.draining import Draining, Thresholds
from lahar.scheduling.plugins.load import MEASURED, NODE_LOAD, Load
from lahar.scheduling.plugins.readers import read_names, read_span
from lahar.scheduling.records import Pod
from lahar.scheduling.shapes import Shape
from lahar.scheduling.state import ClusterState

_LOW_NODE_UTILIZATION = "lowNodeUtilization"
# Volcano's manual lists these, but it has none of them.
_ONLY_PLANNED = (
    *("offlineOnly", "lowPriorityFirst", "shortLifeTimeFirst"),
    *("bigObjectFirst", "moreReplicasFirst"),
)
# More than other scores usually add up to. Else binpack would put an evicted pod straight back.
_HOT_NODE_PENALTY = 100 * MAX_SCORE


class Rescheduling:
    for_batch_only = True
    kinds = frozenset({NODE_LOAD})

    def __init__(self, arguments: Arguments) -> None:
        self._interval = read_span(arguments, "interval", "5m", least="1s")
        self.load_period = read_span(arguments, "metricsPeriod", "5m", least="1s")
        self._thresholds = _read_strategies(arguments)
        self._queues = read_names(arguments, "queueSelector")
        selector = arguments.section("labelSelector")
        self._labels = {key: selector.text(key) for key in selector.given()}
        self._conformance = Conformance(arguments)
        self._load = Load(self.load_period)
        self._next_pass: float | None = None
        self._is_due = False
        # A mean tells what a pass has done only if all of its period came after the pass.
        self._settled_at = -math.inf
        self._passes = 0
        self._named: set[Pod] = set()  # One that stays is protected, so the others go first.

    def observe(self, change: Change, state: ClusterState) -> None:
        if self._load.take(change):
            state.nodes.outdate()

    def tick(self, state: ClusterState, now: float) -> float | None:
        if self._load.is_stale(now):
            self._load.forget()
            state.nodes.outdate()
        if self._next_pass is None:
            # Not at once, since the process before this one may just have made a pass.
            self._next_pass = now + self._interval
        self._is_due = False
        if self._load.taken is None or self._load.taken < self._settled_at:
            return None
        if now < self._next_pass:
            return self._next_pass
        self._is_due, self._next_pass = True, now + self._interval
        return None

    def prefer(self, shape: Shape, nodes: NodeColumns) -> Floats:
        return np.where(self._thresholds.hot(self._load.table(nodes)), -_HOT_NODE_PENALTY, 0.0)

    def misplaced(self, state: ClusterState, now: float) -> Iterable[tuple[Pod, str]]:
        if not self._is_due:
            return ()
        table = self._load.table(state.nodes)
        draining = Draining(state, table, self._thresholds, self._may_move)
        stayed = {pod for pod in self._named if state.pods.get(pod.key) is pod}
        chosen = draining.choose(self._passes, last_resorts=stayed)
        self._named, self._passes = {*stayed, *chosen}, self._passes + 1
        if chosen:
            self._settled_at = now + self.load_period
        return [(pod, self._cause(pod, table, state)) for pod in chosen]

    def _may_move(self, pod: Pod) -> bool:
        gang = pod.gang
        return (
            gang.queue is not None
            and (not self._queues or gang.queue.name in self._queues)
            and self._labels.items() <= pod.labels.items()
            and pod.is_preemptable
            and gang.is_preemptable
            and not (gang.layout and gang.layout.is_hard)  # The cold node may be out of its reach.
            and not self._conformance.spared_until(pod)
            # Another scheduler would put its pod where it likes, and volumes may not follow.
            and not (pod.bar or pod.mounts or pod.is_binding)
        )

    def _cause(self, pod: Pod, table: Floats, state: ClusterState) -> str:
        over = " and ".join(
            f"{used:.0f}% of its {name} (the target is {target:g}%)"
            for name, used, target in zip(
                MEASURED, table[pod.row], self._thresholds.targets, strict=True
            )
            if used > target
        )
        period = format_duration(self.load_period)
        return f"its node {state.nodes.names[pod.row]} used {over} over {period}, and others idle"


def _read_strategies(arguments: Arguments) -> Thresholds:
    found = []
    for strategy in arguments.sections("strategies"):
        name = strategy.choice("name", (_LOW_NODE_UTILIZATION, *_ONLY_PLANNED))
        if name == _LOW_NODE_UTILIZATION:
            found.append(_read_thresholds(strategy.section("params")))
        else:
            for key in ("name", "params"):
                strategy.no_effect(
                    key, f"as in Volcano, only {_LOW_NODE_UTILIZATION} does anything"
                )
    if len(found) > 1:
        arguments.complain("strategies", f"has {_LOW_NODE_UTILIZATION} more than once")
    return found[0] if found else _read_thresholds(Arguments({}, ""))


def _read_thresholds(params: Arguments) -> Thresholds:
    def percents(key: str) -> Floats:
        section = params.section(key)
        section.no_effect("pods", "as in Volcano, only cpu and memory are measured")
        return np.array([section.number(name, 100, most=100) for name in MEASURED])

    params.no_effect("nodeFit", "a pod is moved only if an idle node could run it", unless=True)
    params.no_effect("thresholdPriorityClassName", "only system-critical pods are spared by class")
    return Thresholds(percents("thresholds"), percents("targetThresholds"))
