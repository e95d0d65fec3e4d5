"""The scheduler's picture of the cluster, and the bookkeeping that keeps its sums true."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lahar.api.affinity import PodMatcher
from lahar.api.devices.cards import Inventory, Shares
from lahar.api.events import Subject
from lahar.api.holds import Hold
from lahar.api.names import SYSTEM_PRIORITIES
from lahar.api.replicas import Replicas
from lahar.api.resources import Amounts, add
from lahar.scheduling.arrays import Rows
from lahar.scheduling.held_room import HeldRoom
from lahar.scheduling.neighbours import Neighbours
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.queue_tree import QueueTree
from lahar.scheduling.records import (
    LEAVING,
    NO_ROW,
    PLACED,
    WAITING,
    Batch,
    Claim,
    Gang,
    Pod,
    Queue,
    Seats,
    Standing,
)
from lahar.scheduling.tenants import Tenants
from lahar.scheduling.volumes.uses import Volumes
from lahar.scheduling.waits import StorageTrigger


@dataclass(slots=True)
class Openings:
    """What has changed, since it was last looked at, that could let a waiting gang start."""

    freed_rows: set[int] = field(default_factory=set)
    changed_rows: set[int] = field(default_factory=set)
    nodes_altered: bool = False  # As opposed to only added.
    stirred: set[PodMatcher] = field(default_factory=set)
    storage: set[StorageTrigger] = field(default_factory=set)
    amounts_moved: bool = False
    queues: dict[Queue, None] = field(default_factory=dict)  # Gone, or with new amounts or limits.

    def __bool__(self) -> bool:
        on_nodes = self.freed_rows or self.changed_rows or self.stirred
        return bool(on_nodes or self.storage or self.amounts_moved)


class ClusterState:
    def __init__(self) -> None:
        self.nodes = NodeColumns()
        self.pods: dict[str, Pod] = {}
        self.neighbours = Neighbours(self.pods)
        self.volumes = Volumes(self.nodes)
        self.gangs: dict[str, Gang] = {}  # By PodGroup key. Lone pods' gangs are not here.
        self.queues: dict[str, Queue] = {}
        self.tree = QueueTree(self.queues, self.nodes)
        self.holds = HeldRoom(self.nodes, self.tree, self.neighbours)
        self.leaving: dict[Pod, None] = {}  # Those that hold room, and are on their way out.
        self.ghosts: dict[Pod, None] = {}  # Of deleted members, whose room is kept for a while.
        self.doomed: set[str] = set()  # The UIDs of those among them that a scheduler has evicted.
        self._tenants = Tenants()
        self.replicas = Replicas()
        self.now = 0.0  # When the last round began.
        self._residents: dict[Queue | None, Gang] = {}
        self.priorities = dict(SYSTEM_PRIORITIES)
        self.default_priority_class = ""
        self.meek_classes: set[str] = set()  # The PriorityClasses that never preempt.
        # The minimums of the gangs that were just enqueued, and have not been tried.
        self.arriving: Amounts = {}

        # Each of these is emptied by whoever acts on it.
        self.openings = Openings()
        self.rivals_placed = False  # Whether another replica has placed a pod.
        self.moved_pods: dict[Pod, None] | None = None  # None while nobody follows them.
        self.moved_holds: dict[str, Hold | None] = {}  # By key: what was there before.
        self.unsorted_gangs: dict[Gang, None] = {}
        self.refused_binds: dict[Gang, str] = {}
        self.newly_enqueued: dict[Gang, None] = {}
        self.unreported_gangs: dict[Gang, None] = {}
        self.unreported_queues: dict[Queue, None] = {}
        self.notices: dict[tuple[Subject, str], str] = {}  # By reason too: the last message.

    def owns(self, gang: Gang) -> bool:
        """Whether this replica decides for the gang."""
        queue = gang.queue
        return self.replicas.owns(queue.name if queue and not queue.is_spread else gang.key)

    def tenants(self) -> Tenants:
        """The first call reads every pod. From then on they are followed."""
        moved = self.pods.values() if self.moved_pods is None else self.moved_pods
        if moved or self.moved_pods is None:
            self._tenants.refresh(moved, self.pods, self.now)
            self.moved_pods = {}
        return self._tenants

    def pods_on(self, rows: Rows | Sequence[int]) -> list[Pod]:
        """The placed ones, but for those that are leaving."""
        tenants, nodes = self.tenants(), np.zeros(self.nodes.size, bool)
        nodes[rows] = True
        return tenants.pods_at(np.flatnonzero(tenants.on(nodes)))

    def may_evict(self, gang: Gang) -> bool:
        """Whether its preemption policy lets others be evicted for it."""
        pods = (next(iter(batch.pods.values())) for batch in gang.batches.values())
        if any(pod.never_preempts or pod.priority_class in self.meek_classes for pod in pods):
            return False
        return not (gang.group and gang.group.priority_class in self.meek_classes)

    def holder_of(self, hold: Hold) -> Gang | None:
        if hold.is_of_lone_pod:
            gang = pod.gang if (pod := self.pods.get(hold.holder)) else None
        else:
            gang = self.gangs.get(hold.holder)
        return gang if gang and gang.uid == hold.uid else None

    def reconsider_nodes(self) -> None:
        """For a plugin whose filters or preferences would now answer otherwise."""
        self.nodes.outdate()
        self.openings.changed_rows.update(self.nodes.exists.nonzero()[0].tolist())
        self.openings.nodes_altered = True

    def reconsider_cards(self) -> None:
        """For a dealer whose hands would now be others."""
        self.nodes.cards.forget()
        self.reconsider_nodes()

    def stock_cards(self, node: str, inventory: Inventory) -> None:
        """A node that does not exist has none, and one that is deleted loses them."""
        nodes = self.nodes
        if nodes.spec_of(node) and nodes.cards.stock(row := nodes.row_for(node), inventory):
            nodes.outdate()
            self.openings.nodes_altered |= row not in self.openings.changed_rows
            self.openings.changed_rows.add(row)

    def notify(self, kind: str, key: str, uid: str, reason: str, message: str) -> None:
        """Have a warning event written."""
        self.notices[(kind, key, uid), reason] = message

    def review_queues(self, now: float) -> None:
        """Call this before deciding anything."""
        self.now = now
        if self.moved_pods:
            self.tenants()
        self.nodes.forget_idle_resources()
        if self.nodes.cards.is_cluttered:
            self.nodes.cards.forget()
            self.nodes.outdate()
        for queue in self.tree.review():
            self.unsorted_gangs.update(queue.gangs)
            self.note_amounts(queue)

    def note_amounts(self, queue: Queue) -> None:
        """Call this when what the queue has, asks for or is allowed changes."""
        self.openings.amounts_moved = True
        for each in (queue, *queue.ancestors):
            self.openings.queues[each] = self.unreported_queues[each] = None

    def set_hold(self, key: str, hold: Hold | None) -> None:
        old = self.holds.by_key.get(key)
        if hold == (old and old.hold):
            return
        self.moved_holds.setdefault(key, old.hold if old else None)
        if old:
            self.note_amounts(old.queue)
            self.openings.freed_rows.update(old.rows.tolist())
            for seated in old.seats if self.neighbours.tallies else ():
                self.openings.stirred |= self.neighbours.matchers_around(seated)
            self.holds.remove(old)
            if old.hold.turn and (holder := self.holder_of(old.hold)) and holder.allocated:
                holder.turn_until = self.now + min(old.hold.turn, self.now - holder.waits_since)
        if hold:
            self.note_amounts(queue := self.queue_named(hold.queue))
            self.holds.add(hold, queue, self.pods)
            for pod_key, uid in hold.victims.items():
                if (pod := self.pods.get(pod_key)) and pod.uid == uid:
                    self.doom(pod)
        if old:
            self.drop_if_unused(old.queue)

    def doom(self, pod: Pod) -> None:
        """It is no member from now on, however long its deletion takes."""
        if pod.standing is PLACED:
            self.doomed.add(pod.uid)
            pod.gang.evicted_at = self.now
            self._restand(pod, LEAVING)

    def pardon(self, pod: Pod) -> None:
        """For an eviction that was not committed."""
        self.doomed.discard(pod.uid)
        self._restand(pod, PLACED)

    def residents_of(self, queue: Queue | None) -> Gang:
        """The gang for the queue's lone pods that have had a node from the start."""
        if not (gang := self._residents.get(queue)):
            gang = self._residents[queue] = Gang("", True, None, "", 0, enqueued=True)
            self.join_queue(gang, queue)
        return gang

    def forget(self, gang: Gang) -> None:
        """For one that has neither a PodGroup nor pods."""
        if self._residents.get(gang.queue) is gang:
            del self._residents[gang.queue]
        if self.gangs.get(gang.key) is gang:
            del self.gangs[gang.key]
        self.set_claim(gang, None)
        self.join_queue(gang, None)

    def queue_named(self, name: str) -> Queue:
        if name not in self.queues:
            self.queues[name] = Queue(name)
        return self.queues[name]

    def drop_if_unused(self, queue: Queue) -> None:
        if not (queue.version or queue.gangs or queue.own_held):
            self.queues.pop(queue.name, None)
            self.openings.queues[queue] = None

    def join_queue(self, gang: Gang, queue: Queue | None) -> None:
        for each, times in ((gang.queue, -1), (queue, 1)):
            if each and gang.allocated:
                self._allocate_in(each, gang.allocated, times)
        if left := gang.queue:
            del left.gangs[gang]
            left.urged = None if left.urged is gang else left.urged
        gang.queue = queue
        self.note_new_terms(gang)
        if queue:
            queue.gangs[gang] = None
        if left:
            self.drop_if_unused(left)

    def note_new_terms(self, gang: Gang) -> None:
        """Call this when its queue, its priority, its minimum or its estimate changes."""
        if self.moved_pods is not None and gang.allocated:
            self.moved_pods.update(dict.fromkeys(gang.pods.values()))

    def add_pod(self, pod: Pod) -> None:
        if pod.shape.minds_neighbours:
            self.neighbours.use(pod.shape, 1)
        if pod.mounts:
            self.volumes.add_pod(pod)
        if pod.gang.layout:
            pod.part = pod.gang.layout.part_for(pod)
        self.pods[pod.key] = pod.gang.pods[pod.key] = pod
        self._count(pod, 1)
        if pod.row != NO_ROW:
            self._occupy(pod, 1)

    def remove_pod(self, pod: Pod) -> None:
        del self.pods[pod.key], pod.gang.pods[pod.key]
        self._count(pod, -1)
        if pod.row != NO_ROW:
            self._occupy(pod, -1)
            self.nodes.recycle(pod.row)
        if pod.shape.minds_neighbours:
            self.neighbours.use(pod.shape, -1)
        if pod.mounts:
            self.volumes.remove_pod(pod)

    def move_pod(
        self, pod: Pod, standing: Standing, row: int, shares: Shares | None = None
    ) -> None:
        """It keeps its shares while it stays on its node, unless it is given others."""
        left = pod.row
        self._count(pod, -1)
        if left != NO_ROW:
            self._occupy(pod, -1)
        pod.standing, pod.row = standing, row
        if shares is not None or (pod.shares and row != left):
            pod.shares = shares or ()
            pod.shape = pod.shape.given(pod.shares)
        pod.is_binding &= standing is PLACED
        self._count(pod, 1)
        if row != NO_ROW:
            self._occupy(pod, 1)
        if left not in (NO_ROW, row):
            self.nodes.recycle(left)

    def confirm(self, gang: Gang, seats: Seats) -> None:
        """Make members of waiting pods, whose room a transaction has taken already."""
        taken, layout = self._count_as_placed(gang, seats), gang.layout
        for pod, row, shares in seats:
            if layout:
                layout.count(pod, -1)
            if shares:
                asked, pod.shares, pod.shape = pod.shape, shares, pod.shape.given(shares)
                for shape, times in ((asked, -1), (pod.shape, 1)):
                    self.nodes.charge(row, shape.request, times)
                    add(taken, shape.request, times)
            pod.standing, pod.row, pod.is_binding = PLACED, row, True
            pod.started, pod.is_gone = self.now, False
            if layout:
                layout.count(pod, 1)
            if self.moved_pods is not None:
                self.moved_pods[pod] = None
            if pod.mounts:
                self.volumes.note_move(pod, 1)
                self.volumes.update_awaiting(pod)
            if self.neighbours.tallies:
                self.openings.stirred |= self.neighbours.matchers_around(pod)
        self._allocate(gang, taken, 1)

    def _count_as_placed(self, gang: Gang, seats: Seats) -> Amounts:
        """As `_count` would, but a batch at a time. Returns what the pods ask for."""
        sizes: dict[Batch, int] = {}
        for pod, _, _ in seats:
            batch = gang.batches[pod.role, pod.shape]
            del batch.pods[pod.key]
            sizes[batch] = sizes.get(batch, 0) + 1
        asked: Amounts = {}
        for batch, size in sizes.items():
            for counts in (gang.counts, gang.role_counts[batch.role]):
                counts[WAITING] -= size
                counts[PLACED] += size
            if not batch.pods:
                del gang.batches[batch.role, batch.shape]
            add(asked, batch.shape.request, size)
        gang.binding += len(seats)
        return asked

    def set_claim(self, gang: Gang, claim: Claim | None) -> None:
        if claim == (old := gang.claim):
            return
        self.openings.amounts_moved = True
        # As when it is enqueued.
        is_same_demand = old and claim and (old.queue, old.demand) == (claim.queue, claim.demand)
        for each, times in ((old, -1), (claim, 1)):
            if each:
                self.openings.queues[each.queue] = None
                self.tree.note_moved(each.queue)
                if not is_same_demand:
                    add(each.queue.demand, each.demand, times)
                if each.backlog:
                    self._add_backlog(each, times)
        gang.claim = claim

    def _add_backlog(self, claim: Claim, times: int) -> None:
        backlog = claim.queue.backlog.setdefault(claim.priority, {})
        add(backlog, claim.backlog, times)
        if not backlog:
            del claim.queue.backlog[claim.priority]
        if claim.is_arriving:
            add(self.arriving, claim.backlog, times)

    def _restand(self, pod: Pod, standing: Standing) -> None:
        """As `move_pod` to where it is, but no room is freed."""
        self._count(pod, -1)
        self.neighbours.count(pod, pod.row, -1)
        pod.standing = standing
        self._count(pod, 1)
        self.neighbours.count(pod, pod.row, 1)
        self._note_leaving(pod, is_leaving=standing is LEAVING)
        self.unsorted_gangs[pod.gang] = None

    def _note_leaving(self, pod: Pod, *, is_leaving: bool) -> None:
        # A ghost is keyed by its UID, and stays until its room is given up.
        pods = self.ghosts if pod.key == pod.uid else self.leaving
        if is_leaving:
            pods[pod] = None
        else:
            pods.pop(pod, None)

    def _count(self, pod: Pod, times: int) -> None:
        gang, standing = pod.gang, pod.standing
        if gang.layout:
            gang.layout.count(pod, times)
        gang.counts[standing] += times
        if pod.running:
            gang.running += times
        if pod.is_binding:
            gang.binding += times
        if pod.role not in gang.role_counts:
            gang.role_counts[pod.role] = [0] * len(Standing)
        gang.role_counts[pod.role][standing] += times
        if standing is not WAITING:
            if self.moved_pods is not None:
                self.moved_pods[pod] = None
            return
        key = (pod.role, pod.shape)
        batch = gang.batches.get(key)
        if batch is None:
            batch = gang.batches[key] = Batch(*key)
        if times > 0:
            batch.pods[pod.key] = pod
            batch.is_sorted = False
        else:
            del batch.pods[pod.key]
            if not batch.pods:
                del gang.batches[key]

    def _occupy(self, pod: Pod, times: int) -> None:
        self.nodes.charge(pod.row, pod.shape.request, times, pod.shares)
        self.neighbours.count(pod, pod.row, times)
        self._allocate(pod.gang, pod.shape.request, times)
        if pod.mounts:
            self.volumes.count(pod, pod.row, times)
            self.volumes.note_move(pod, times)
        pod.is_gone = times < 0
        if pod.standing is LEAVING:
            self._note_leaving(pod, is_leaving=times > 0)
        if times < 0:
            self.openings.freed_rows.add(pod.row)
        if self.neighbours.tallies:
            self.openings.stirred |= self.neighbours.matchers_around(pod)

    def _allocate(self, gang: Gang, amounts: Amounts, times: int) -> None:
        add(gang.allocated, amounts, times)
        add(self.nodes.total_used, amounts, times)
        if gang.queue:
            self._allocate_in(gang.queue, amounts, times)

    def _allocate_in(self, queue: Queue, amounts: Amounts, times: int) -> None:
        self.tree.allocate(queue, amounts, times)
        self.note_amounts(queue)
