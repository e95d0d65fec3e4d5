"""The scheduler's picture of the cluster, and the bookkeeping that keeps its sums true."""

from dataclasses import dataclass, field

from lahar.api.affinity import PodMatcher
from lahar.api.names import SYSTEM_PRIORITIES
from lahar.api.replicas import Replicas
from lahar.api.resources import Amounts, add
from lahar.scheduling.neighbours import Neighbours
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.records import NO_ROW, Batch, Claim, Gang, Pod, Queue, Standing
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
        self.replicas = Replicas()
        self._residents: dict[Queue | None, Gang] = {}
        self.priorities = dict(SYSTEM_PRIORITIES)
        self.default_priority_class = ""
        # The minimums of the gangs that were just enqueued, and have not been tried.
        self.arriving: Amounts = {}

        # Each of these is emptied by whoever acts on it.
        self.openings = Openings()
        self.rivals_placed = False  # Whether another replica has placed a pod.
        self.unsorted_gangs: dict[Gang, None] = {}
        self.refused_binds: dict[Gang, str] = {}
        self.newly_enqueued: dict[Gang, None] = {}
        self.unreported_gangs: dict[Gang, None] = {}
        self.unreported_queues: dict[Queue, None] = {}

    def owns(self, gang: Gang) -> bool:
        """Whether this replica decides for the gang."""
        queue = gang.queue
        return self.replicas.owns(queue.name if queue and not queue.is_spread else gang.key)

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
        if not queue.version and not queue.gangs:
            self.queues.pop(queue.name, None)

    def join_queue(self, gang: Gang, queue: Queue | None) -> None:
        for each, times in ((gang.queue, -1), (queue, 1)):
            if each and gang.allocated:
                self._allocate_in(each, gang.allocated, times)
        if left := gang.queue:
            del left.gangs[gang]
        gang.queue = queue
        if queue:
            queue.gangs[gang] = None
        if left:
            self.drop_if_unused(left)

    def add_pod(self, pod: Pod) -> None:
        if pod.shape.minds_neighbours:
            self.neighbours.use(pod.shape, 1)
        if pod.mounts:
            self.volumes.add_pod(pod)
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

    def move_pod(self, pod: Pod, standing: Standing, row: int) -> None:
        left = pod.row
        self._count(pod, -1)
        if left != NO_ROW:
            self._occupy(pod, -1)
        pod.standing, pod.row = standing, row
        pod.is_binding &= standing is Standing.PLACED
        self._count(pod, 1)
        if row != NO_ROW:
            self._occupy(pod, 1)
        if left not in (NO_ROW, row):
            self.nodes.recycle(left)

    def confirm(self, gang: Gang, placements: list[tuple[Pod, int]]) -> None:
        """Make members of waiting pods, whose room a transaction has taken already."""
        taken: Amounts = {}
        for pod, row in placements:
            self._count(pod, -1)
            pod.standing, pod.row, pod.is_binding = Standing.PLACED, row, True
            self._count(pod, 1)
            add(taken, pod.shape.request)
            if pod.mounts:
                self.volumes.note_move(pod, 1)
                self.volumes.update_awaiting(pod)
            if self.neighbours.tallies:
                self.openings.stirred |= self.neighbours.matchers_around(pod)
        self._allocate(gang, taken, 1)

    def set_claim(self, gang: Gang, claim: Claim | None) -> None:
        if claim == gang.claim:
            return
        self.openings.amounts_moved = True
        for each, times in ((gang.claim, -1), (claim, 1)):
            if each:
                add(each.queue.demand, each.demand, times)
                backlog = each.queue.backlog.setdefault(each.priority, {})
                add(backlog, each.backlog, times)
                if not backlog:
                    del each.queue.backlog[each.priority]
                if each.is_arriving:
                    add(self.arriving, each.backlog, times)
        gang.claim = claim

    def _count(self, pod: Pod, times: int) -> None:
        gang, standing = pod.gang, pod.standing
        gang.counts[standing] += times
        gang.running += times * pod.running
        gang.binding += times * pod.is_binding
        if pod.role not in gang.role_counts:
            gang.role_counts[pod.role] = [0] * len(Standing)
        gang.role_counts[pod.role][standing] += times
        if standing is not Standing.WAITING:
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
        self.nodes.charge(pod.row, pod.shape.request, times)
        self.neighbours.count(pod, pod.row, times)
        self._allocate(pod.gang, pod.shape.request, times)
        if pod.mounts:
            self.volumes.count(pod, pod.row, times)
            self.volumes.note_move(pod, times)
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
        add(queue.allocated, amounts, times)
        self.unreported_queues[queue] = None
        self.openings.amounts_moved = True
