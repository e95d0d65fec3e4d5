"""A config's plugins, combined into one answer to each question."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from lahar.api.devices.cards import Ask
from lahar.scheduling import extension_points as points
from lahar.scheduling.config import PREEMPT, RECLAIM, SHUFFLE, SchedulerConfig
from lahar.scheduling.extension_points import Rule
from lahar.scheduling.records import Batch, Gang, Limit, Need, Pod, Queue, index_of
from lahar.scheduling.shards import Shard
from lahar.scheduling.state import ClusterState
from lahar.scheduling.topology.terms import Terms
from lahar.scheduling.waits import Reason, Wait

SortKey = tuple[Any, ...]
NO_NEED = Need(0)
_VICTIM_SWITCHES = {
    PREEMPT: "enablePreemptable",
    RECLAIM: "enableReclaimable",
    SHUFFLE: "enabledVictim",
}


class Protections(NamedTuple):
    """What one action must respect."""

    vetoes: list[points.VictimVeto]
    budgets: list[points.VictimBudget]
    judges: list[points.VictimJudge]


class _InItsTurn:
    """A gang that waited its turn to pass its share gains nothing if it is reclaimed at once."""

    def spared_until(self, pod: Pod) -> float:
        return pod.gang.turn_until


class Policy:
    def __init__(self, config: SchedulerConfig, state: ClusterState, shard: Shard) -> None:
        self.actions = config.actions
        self.holding = config.holding
        self.evicts = PREEMPT in config.actions or RECLAIM in config.actions
        self.shard = shard
        self._state = state
        plugins = [(each.build(), each.switched_off) for each in config.plugins]
        plugins.append((shard, frozenset()))

        def having(point: type, switch: str = "") -> list[Any]:
            return [each for each, off in plugins if isinstance(each, point) and switch not in off]

        self.observers: list[points.CycleObserver] = having(points.CycleObserver)
        self.watchers: list[points.Watcher] = having(points.Watcher)
        self.clocks: list[points.Timed] = having(points.Timed)
        self.usage_filters: list[points.UsageFilter] = having(points.UsageFilter, "enablePredicate")
        self.filters: list[points.NodeFilter] = having(points.NodeFilter, "enablePredicate")
        self.near_filters: list[points.NeighbourFilter]
        self.near_filters = having(points.NeighbourFilter, "enablePredicate")
        self.preferences: list[points.NodePreference]
        self.preferences = having(points.NodePreference, "enableNodeOrder")
        self.scorers: list[points.NodeScorer] = having(points.NodeScorer, "enableNodeOrder")
        self.near_scorers: list[points.NeighbourScorer]
        self.near_scorers = having(points.NeighbourScorer, "enableNodeOrder")
        self.neighbourhood_scorers: list[points.NeighbourhoodScorer]
        self.neighbourhood_scorers = having(points.NeighbourhoodScorer, "enableNodeOrder")
        self.domain_scorers: list[points.DomainScorer]
        self.domain_scorers = having(points.DomainScorer, "enabledHyperNodeOrder")
        self.minds_hypernodes = bool(having(points.DomainScorer))
        self._minds_parts = bool(having(points.Readiness, "enabledSubJobReady"))
        self.hand_choosers: list[points.HandChooser]
        self.hand_choosers = having(points.HandChooser, "enableNodeOrder")
        dealers: list[points.CardDealer] = having(points.CardDealer, "enablePredicate")
        state.nodes.cards.dealer = self._dealer = next(iter(dealers), None)
        self._queue_orders: list[points.QueueOrder] = having(points.QueueOrder, "enableQueueOrder")
        self._branches: list[points.QueueBranches]
        self._branches = having(points.QueueBranches, "enableQueueOrder")
        self._gang_checks: list[points.GangCheck] = having(points.GangCheck)
        self._pod_judges: list[points.PodJudge] = having(points.PodJudge)
        self.start_judges: list[points.StartJudge] = having(points.StartJudge, "enableJobReady")
        self._gang_orders: list[points.GangOrder] = having(points.GangOrder, "enableJobOrder")
        self._pod_orders: list[points.PodOrder] = having(points.PodOrder, "enableTaskOrder")
        self._readiness: list[points.Readiness] = having(points.Readiness, "enableJobReady")
        self._gatekeepers: list[points.Gatekeeper] = having(points.Gatekeeper, "enableJobEnqueued")
        self._limiters: list[points.QueueLimiter] = having(
            points.QueueLimiter, "enabledAllocatable"
        )
        self._vetoes: list[points.VictimVeto] = having(points.VictimVeto)
        self.reclaimers: list[points.Reclaimer] = having(points.Reclaimer, "enableReclaimable")
        self.shufflers: list[points.Shuffler] = having(points.Shuffler, "enabledVictim")
        self.protections = {
            action: Protections(
                having(points.VictimVeto, switch),
                having(points.VictimBudget, switch),
                having(points.VictimJudge, switch),
            )
            for action, switch in _VICTIM_SWITCHES.items()
        }
        self.protections[RECLAIM].vetoes.append(_InItsTurn())
        # As in Volcano, it is the gang plugin that keeps a gang from preempting for spare pods.
        self.evicts_for_surplus = not having(points.Readiness, "enableJobStarving")

        enforcers = (*self.filters, *self.near_filters, *self._readiness)
        enforced = {rule for each in enforcers for rule in getattr(each, "enforces", ())}
        # The engine checks these itself, but only if a filter asks for them.
        enforced.update(*(getattr(each, "engine_rules", ()) for each in self.filters))
        if having(points.DomainScorer, "enabledHyperNodeGradient"):
            enforced.add(Rule.TOPOLOGY)
        # No dealer enforces CARDS as a whole: each family of cards has its own switch.
        self.unenforced = [rule for rule in Rule if rule not in enforced]
        self.release_after = min((each.release_after for each in self._readiness), default=math.inf)
        stated = (getattr(each, "patience", None) for each, _ in plugins)
        self._patience = next(filter(None, stated), config.holding.patience)
        self.minds_queues = any(getattr(each, "minds_queues", False) for each, _ in plugins)
        self.pod_annotations = {
            key for each, _ in plugins for key in getattr(each, "pod_annotations", ())
        }

    def deals(self, ask: Ask) -> bool:
        return bool(self._dealer and self._dealer.deals(ask))

    def enforced_of(self, terms: Terms) -> Terms:
        if terms.rules and not (self._readiness and self._minds_parts):
            terms = terms.without_minimums()
        if Rule.TOPOLOGY in self.unenforced and terms.bounds:
            terms = terms.without_bounds()
        return terms

    def queue_key(self, queue: Queue) -> SortKey:
        return tuple([order.queue_key(queue) for order in self._queue_orders])

    def branches_of(self, queue: Queue) -> Sequence[Hashable]:
        return self._branches[0].branches_of(queue) if self._branches else ()

    def branches_under(self, parent: Queue) -> Iterable[Hashable]:
        return self._branches[0].branches_under(parent) if self._branches else ()

    def branch_key(self, branch: Hashable) -> SortKey:
        return (self._branches[0].branch_key(branch),)

    def turn_of(self, gang: Gang) -> SortKey:
        """Among the gangs of different queues, as `Turns` takes them."""
        queue = gang.queue
        assert queue
        if not self._branches:
            return self.queue_key(queue)
        return (*map(self.branch_key, self.branches_of(queue)), self.queue_key(queue))

    def concerns(self, pod: Pod) -> bool:
        """Whether more than its shape and its volumes decide where it may go."""
        judges = self._pod_judges
        return self._state.neighbours.concern(pod) or any(each.concerns(pod) for each in judges)

    def gang_key(self, gang: Gang) -> SortKey:
        """Broken gangs come before all others. No two gangs have the same key."""
        keys = [order.gang_key(gang, self._state) for order in self._gang_orders]
        return (gang.broken_since is None, *keys, gang.created, gang.arrival)

    def pod_key(self, pod: Pod) -> SortKey:
        return (*[order.pod_key(pod) for order in self._pod_orders], index_of(pod), pod.key)

    def in_order(self, batch: Batch) -> Iterable[Pod]:
        if not batch.is_sorted:
            # As by `pod_key`, but a column at a time.
            pods = batch.pods.values()
            columns = [map(order.pod_key, pods) for order in self._pod_orders]
            for row in sorted(zip(*columns, map(index_of, pods), batch.pods, strict=True)):
                batch.pods.move_to_end(row[-1])
            batch.is_sorted = True
        return batch.pods.values()

    def need_of(self, gang: Gang) -> Need:
        need = NO_NEED
        for rule in self._readiness:
            if (its := rule.need_of(gang)) > need:
                need = its
        return need

    def is_below_minimum(self, gang: Gang) -> bool:
        return not gang.members or self.need_of(gang).pods > 0

    def may_claim(self, gang: Gang) -> bool:
        """Pods beyond its minimum may reclaim, but preempt only with `evicts_for_surplus`."""
        if RECLAIM in self.actions and self.reclaimers:
            return True
        return self.evicts and (self.evicts_for_surplus or self.is_below_minimum(gang))

    def fault_in(self, gang: Gang) -> Wait | None:
        for check in () if gang.members else self._gang_checks:
            if fault := check.fault_in(gang):
                return Wait(Reason.INVALID, fault, "correct it", stalled=True)
        return None

    def patience_of(self, gang: Gang) -> float:
        """How long it waits before room is held for it."""
        stated = self._patience if gang.patience is None else gang.patience
        return max(stated, self.holding.least_patience)

    def entry_key(self, gang: Gang) -> Hashable:
        """Equal for gangs that `keep_back` answers alike."""
        assert gang.group
        keepers = self._gatekeepers
        own = [keeper.entry_key(gang) for keeper in keepers if hasattr(keeper, "entry_key")]
        usual = gang.queue, gang.key.partition("/")[0], gang.priority, gang.is_urged
        return (*usual, *own, *sorted(gang.group.min_resources.items()))

    def keep_back(self, gang: Gang) -> Wait | None:
        waits = (keeper.keep_back(gang, self._state) for keeper in self._gatekeepers)
        return next(filter(None, waits), None)

    def limits(self, queue: Queue) -> Iterator[Limit]:
        yield from self._state.tree.limits(queue)
        for limiter in self._limiters:
            yield from limiter.limits(queue)

    def spares(self, pod: Pod) -> bool:
        """Whether it is never evicted, for any cause."""
        return any(veto.spared_until(pod) == math.inf for veto in self._vetoes)
