"""A config's plugins, combined into one answer to each question."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from lahar.scheduling import extension_points as points
from lahar.scheduling.config import SchedulerConfig
from lahar.scheduling.extension_points import Limit, Rule
from lahar.scheduling.records import Batch, Gang, Need, Pod, Queue
from lahar.scheduling.shards import Shard
from lahar.scheduling.state import ClusterState
from lahar.scheduling.waits import Wait

SortKey = tuple[Any, ...]
NO_NEED = Need(0)


class Policy:
    def __init__(self, config: SchedulerConfig, state: ClusterState, shard: Shard) -> None:
        self.actions = config.actions
        self._state = state
        plugins = [(each.build(), each.switched_off) for each in config.plugins]
        plugins.append((shard, frozenset()))

        def having(point: type, switch: str = "") -> list[Any]:
            return [each for each, off in plugins if isinstance(each, point) and switch not in off]

        self.observers: list[points.CycleObserver] = having(points.CycleObserver)
        self.filters: list[points.NodeFilter] = having(points.NodeFilter, "enablePredicate")
        self.near_filters: list[points.NeighbourFilter]
        self.near_filters = having(points.NeighbourFilter, "enablePredicate")
        self.preferences: list[points.NodePreference]
        self.preferences = having(points.NodePreference, "enableNodeOrder")
        self.scorers: list[points.NodeScorer] = having(points.NodeScorer, "enableNodeOrder")
        self.near_scorers: list[points.NeighbourScorer]
        self.near_scorers = having(points.NeighbourScorer, "enableNodeOrder")
        self._queue_orders: list[points.QueueOrder] = having(points.QueueOrder, "enableQueueOrder")
        self._gang_orders: list[points.GangOrder] = having(points.GangOrder, "enableJobOrder")
        self._pod_orders: list[points.PodOrder] = having(points.PodOrder, "enableTaskOrder")
        self._readiness: list[points.Readiness] = having(points.Readiness, "enableJobReady")
        self._gatekeepers: list[points.Gatekeeper] = having(points.Gatekeeper, "enableJobEnqueued")
        self._limiters: list[points.QueueLimiter] = having(
            points.QueueLimiter, "enabledAllocatable"
        )
        self._vetoes: list[points.VictimVeto] = having(points.VictimVeto)

        enforcers = (*self.filters, *self.near_filters, *self._readiness)
        enforced = {rule for each in enforcers for rule in getattr(each, "enforces", ())}
        # The engine checks these itself, but only if a filter asks for them.
        enforced.update(*(getattr(each, "engine_rules", ()) for each in self.filters))
        self.unenforced = [rule for rule in Rule if rule not in enforced]
        self.release_after = min((each.release_after for each in self._readiness), default=math.inf)
        self.pod_annotations = {
            key for each, _ in plugins for key in getattr(each, "pod_annotations", ())
        }

    def queue_key(self, queue: Queue) -> SortKey:
        return (*[order.queue_key(queue) for order in self._queue_orders], queue.name)

    def gang_key(self, gang: Gang) -> SortKey:
        """Broken gangs come before all others. No two gangs have the same key."""
        keys = [order.gang_key(gang, self._state) for order in self._gang_orders]
        return (gang.broken_since is None, *keys, gang.created, gang.arrival)

    def pod_key(self, pod: Pod) -> SortKey:
        # As in Volcano, worker-2 comes before worker-10.
        suffix = pod.key.rpartition("-")[2]
        index = int(suffix) if suffix.isdecimal() else 0
        return (*[order.pod_key(pod) for order in self._pod_orders], index, pod.key)

    def in_order(self, batch: Batch) -> Iterable[Pod]:
        if not batch.is_sorted:
            for pod in sorted(batch.pods.values(), key=self.pod_key):
                batch.pods.move_to_end(pod.key)
            batch.is_sorted = True
        return batch.pods.values()

    def need_of(self, gang: Gang) -> Need:
        return max([rule.need_of(gang) for rule in self._readiness], default=NO_NEED)

    def keep_back(self, gang: Gang) -> Wait | None:
        waits = (keeper.keep_back(gang, self._state) for keeper in self._gatekeepers)
        return next(filter(None, waits), None)

    def limits(self, queue: Queue) -> Iterator[Limit]:
        # The ledger holds a queue to its capability under any config, so the engine does too.
        yield Limit("capability", queue.capability)
        for limiter in self._limiters:
            yield from limiter.limits(queue)

    def spares(self, pod: Pod) -> bool:
        return any(veto.spares(pod) for veto in self._vetoes)
