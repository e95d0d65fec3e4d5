"""The queues as a tree: who is above whom, what each subtree holds, and the limits that follow."""

from collections.abc import Iterator, Mapping

from lahar.api.names import ROOT_QUEUE
from lahar.api.queue_tree import Terms, ancestors_of, faults_in
from lahar.api.resources import Amounts, add, total_of
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.records import Limit, Queue

BESIDE_GUARANTEES = "room beside the other queues' guarantees"


class QueueTree:
    def __init__(self, queues: Mapping[str, Queue], nodes: NodeColumns) -> None:
        self.is_stale = False
        self.moved: dict[Queue, None] | None = None  # For a plugin that follows trials too.
        self._queues = queues
        self._nodes = nodes
        # It stands for root, and keeps only the sums of holds and guarantees.
        self._top = Queue("")
        self._total: Amounts = {}

    @property
    def has_unmet_guarantees(self) -> bool:
        return bool(self._top.unmet_below)

    def review(self) -> list[Queue]:
        """Call this before deciding. Returns the queues whose ancestors' terms may have changed."""
        changed = self._relink() if self.is_stale else []
        if self._top.guaranteed_below:
            self._total = self._nodes.total_with_overhang()
        return changed

    def allocate(self, queue: Queue, amounts: Amounts, times: int) -> None:
        add(queue.allocated, amounts, times)
        self.note_moved(queue)
        for ancestor in queue.ancestors:
            add(ancestor.below, amounts, times)
        if queue.is_under_guarantee:
            self._restate_unmet(queue)

    def hold(self, queue: Queue, amounts: Amounts, times: int) -> None:
        add(queue.own_held, amounts, times)
        self.note_moved(queue)
        for each in (queue, *queue.ancestors, self._top):
            add(each.held, amounts, times)
        if queue.is_under_guarantee:
            self._restate_unmet(queue)

    def note_moved(self, queue: Queue) -> None:
        if self.moved is not None:
            self.moved[queue] = None

    def limits(self, queue: Queue) -> Iterator[Limit]:
        """These hold under any config: each capability in its line, and the others' guarantees."""
        for each in (queue, *queue.ancestors):
            if each.capability:
                yield Limit("capability", each.capability, of=each)
        if self._top.guaranteed_below and (amounts := self._beside_guarantees(queue)):
            yield Limit(BESIDE_GUARANTEES, amounts, held=self._top.held)

    def most_ever(self, queue: Queue) -> Amounts:
        """What the others' guarantees would leave the queue if nothing ran at all."""
        line = self._with_parents(queue)
        most = {}
        for name in self._top.guaranteed_below:
            siblings, room = 0, 0
            for each, parent in line:
                room = max(room, each.guarantee.get(name, 0) - siblings)
                own = max(each.guarantee.get(name, 0), each.guaranteed_below.get(name, 0))
                siblings += parent.guaranteed_below.get(name, 0) - own
            most[name] = max(room, self._nodes.total.get(name, 0) - siblings)
        return most

    def _beside_guarantees(self, queue: Queue) -> Amounts:
        """What the queue can hold in all, while the others can still take up their guarantees."""
        line, all_held = self._with_parents(queue), self._top.held
        most = {}
        for name in self._top.guaranteed_below:
            kept_free, growth = 0, 0
            for each, parent in line:
                # Within a guarantee, what is held for others does not count.
                if unused := each.unmet.get(name, 0):
                    growth = max(growth, unused - kept_free + all_held.get(name, 0))
                kept_free += parent.unmet_below.get(name, 0) - unused
            if kept_free:
                free = self._total.get(name, 0) - self._nodes.total_used.get(name, 0)
                most[name] = max(queue.used(name) + max(growth, free - kept_free), 0)
        return most

    def _with_parents(self, queue: Queue) -> list[tuple[Queue, Queue]]:
        return list(zip((queue, *queue.ancestors), (*queue.ancestors, self._top), strict=True))

    def _restate_unmet(self, queue: Queue) -> None:
        for each, parent in self._with_parents(queue):
            unmet = dict(each.unmet_below)
            for name, amount in each.guarantee.items():
                if (own := amount - each.used(name) - each.held.get(name, 0)) > unmet.get(name, 0):
                    unmet[name] = own
            add(parent.unmet_below, each.unmet, -1)
            add(parent.unmet_below, unmet)
            each.unmet = unmet

    def _relink(self) -> list[Queue]:
        self.is_stale, self._top = False, Queue("")
        queues = self._queues
        terms = {
            name: Terms(queue.parent, queue.capability, queue.deserved, queue.stated_guarantee)
            for name, queue in queues.items()
            if queue.version
        }
        faults, changed = faults_in(terms), []
        parents = {each.parent for each in terms.values()} - {ROOT_QUEUE}
        for name, queue in queues.items():
            above = (ancestors_of(name, terms) if name in terms else None) or []
            was_nested = queue.ancestors or queue.fault or queue.is_parent
            queue.is_parent = name in parents
            queue.fault = next(filter(None, map(faults.get, [name, *above])), None)
            queue.ancestors = tuple(queues[each] for each in above)
            queue.guarantee = {} if queue.fault else queue.stated_guarantee
            queue.below, queue.held, queue.guaranteed_below = {}, {}, {}
            queue.unmet, queue.unmet_below = {}, {}
            if was_nested or queue.ancestors or queue.fault or queue.is_parent:
                changed.append(queue)
        for queue in sorted(queues.values(), key=lambda each: -len(each.ancestors)):
            parent = queue.ancestors[0] if queue.ancestors else self._top
            add(queue.held, queue.own_held)
            add(parent.held, queue.held)
            add(parent.below, total_of([queue.allocated, queue.below]))
            add(parent.guaranteed_below, _larger(queue.guarantee, queue.guaranteed_below))
            queue.is_under_guarantee = any(each.guarantee for each in (queue, *queue.ancestors))
        for queue in queues.values():
            if queue.guarantee:
                self._restate_unmet(queue)
        return changed


def _larger(one: Amounts, other: Amounts) -> Amounts:
    return {name: max(one.get(name, 0), other.get(name, 0)) for name in one | other}
