"""Keeps the scheduler's state up to date, one change at a time."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from lahar.api import names
from lahar.api.changes import Change, Intent
from lahar.api.devices.cards import Shares
from lahar.api.devices.families import shares_of
from lahar.api.holds import read_hold
from lahar.api.hypernodes import read_hypernode
from lahar.api.kinds import (
    HOLD,
    HYPER_NODE,
    NAMESPACE,
    NODE,
    POD,
    POD_GROUP,
    PRIORITY_CLASS,
    QUEUE,
    RESERVATION,
    VOLUME_CLAIM,
)
from lahar.api.objects import (
    Json,
    annotations_of,
    condition_of,
    labels_of,
    version_of,
)
from lahar.api.pods import (
    POD_SCHEDULED,
    SCHEDULER_ERROR,
    PodPhase,
    group_key_of,
    is_preemptable,
    is_preemptable_by,
    is_terminating,
    node_of,
    phase_of,
    queue_of,
)
from lahar.api.queue_tree import terms_of
from lahar.api.queues import is_open
from lahar.api.selectors import is_integer
from lahar.api.volumes import mounts_of
from lahar.scheduling.healing import harmless_change, recall_commit
from lahar.scheduling.nodes import read_node
from lahar.scheduling.policy import Policy
from lahar.scheduling.preconditions import bar_of
from lahar.scheduling.reading import (
    bound_with,
    is_never_to_be_bound,
    is_of_its_node,
    read_group,
    read_metadata,
    start_of,
    terms_in_force,
)
from lahar.scheduling.records import (
    BARRED,
    FAILED,
    LEAVING,
    NO_ROW,
    PLACED,
    SUCCEEDED,
    WAITING,
    Gang,
    Pod,
    Standing,
)
from lahar.scheduling.shapes import ShapeCatalog
from lahar.scheduling.state import ClusterState
from lahar.scheduling.status import restore_progress
from lahar.scheduling.topology.layout import lay_out

_ENDINGS = {PodPhase.SUCCEEDED.value: SUCCEEDED, PodPhase.FAILED.value: FAILED}
_RUNNING = PodPhase.RUNNING.value
_NOTE_KEYS = (
    names.GROUP_NAME,
    names.QUEUE_NAME,
    names.POD_QUEUE_NAME,
    names.TASK_SPEC,
    names.TASK_PRIORITY,
    names.PREEMPTABLE,
    names.RUNNING_ESTIMATE,
    names.INVALID,
)
_NEVER = "Never"


class Intake:
    """Assumes no order between kinds: a pod may come before its node, its group or its queue."""

    def __init__(
        self,
        state: ClusterState,
        policy: Policy,
        on_kubernetes: bool = False,
        for_agents: bool = False,
    ) -> None:
        self._state = state
        self._on_kubernetes = on_kubernetes
        self._for_agents = for_agents
        self._minds_queues = policy.minds_queues
        self._enforced_of = policy.enforced_of
        self._shapes = ShapeCatalog(policy.pod_annotations, policy.deals)
        self._note_keys = (*_NOTE_KEYS, *policy.pod_annotations)
        self._arrivals = itertools.count()
        self.handlers: dict[str, Callable[[Change], None]] = {
            POD: self._on_pod,
            POD_GROUP: self._on_pod_group,
            NODE: self._on_node,
            QUEUE: self._on_queue,
            PRIORITY_CLASS: self._on_priority_class,
            NAMESPACE: self._on_namespace,
            HOLD: self._on_hold,
        }
        if on_kubernetes:
            self.handlers |= state.volumes.handlers | {RESERVATION: self._on_pod}
        else:
            self.handlers[VOLUME_CLAIM] = state.volumes.on_standalone_claim
        if policy.minds_hypernodes:
            self.handlers[HYPER_NODE] = self._on_hypernode
        for watcher in policy.watchers:
            for kind in watcher.kinds:
                self._show_also(kind, watcher.observe)

    def _show_also(self, kind: str, observe: Callable[[Change, ClusterState], None]) -> None:
        earlier = self.handlers.get(kind)

        def handle(change: Change) -> None:
            if earlier:
                earlier(change)
            observe(change, self._state)

        self.handlers[kind] = handle

    def _on_hold(self, change: Change) -> None:
        self._state.set_hold(change.key, None if change.deleted else read_hold(change.object))

    def _on_node(self, change: Change) -> None:
        nodes, openings = self._state.nodes, self._state.openings
        old, new = nodes.spec_of(change.key), None if change.deleted else read_node(change.object)
        if self._on_kubernetes:
            self._state.volumes.on_node(change)
        if new != old:
            openings.changed_rows.add(nodes.set_node(change.key, new))
            openings.nodes_altered |= old is not None
            openings.amounts_moved = True

    def _on_hypernode(self, change: Change) -> None:
        hypernode = None if change.deleted else read_hypernode(change.object)
        if self._state.nodes.fabric.set_hypernode(change.key, hypernode):
            self._state.reconsider_nodes()

    def _on_namespace(self, change: Change) -> None:
        neighbours = self._state.neighbours
        labels = None if change.deleted else labels_of(change.object)
        neighbours.set_namespace_labels(change.key, labels)
        self._state.openings.stirred.update(neighbours.tallies)

    def _on_priority_class(self, change: Change) -> None:
        state = self._state
        if state.default_priority_class == change.key:
            state.default_priority_class = ""
        state.meek_classes.discard(change.key)
        if change.deleted:
            state.priorities.pop(change.key, None)
        else:
            if change.object.get("preemptionPolicy") == _NEVER:
                state.meek_classes.add(change.key)
            state.priorities[change.key] = change.object.get("value", 0)
            if change.object.get("globalDefault"):
                state.default_priority_class = change.key
        for gang in state.gangs.values():
            if gang.group and gang.group.priority_class in ("", change.key):
                gang.priority = self._priority_of(gang.group.priority_class)
                state.note_new_terms(gang)
                state.unsorted_gangs[gang] = None

    def _on_queue(self, change: Change) -> None:
        state = self._state
        queue = state.queue_named(change.key)
        before = terms_in_force(queue)
        if change.deleted:
            queue.version, queue.is_open = "", False
            queue.guarantee = queue.stated_guarantee = {}
            state.drop_if_unused(queue)
        else:
            obj, spec = change.object, change.object.get("spec", {})
            queue.version, queue.status = version_of(obj), obj.get("status", {})
            queue.parent, queue.capability, queue.deserved, queue.stated_guarantee = terms_of(obj)
            queue.is_open, queue.is_reclaimable = is_open(obj), spec.get("reclaimable", True)
            queue.is_fifo = spec.get("dequeueStrategy") == "fifo"
            queue.problem = annotations_of(obj).get(names.INVALID)
            queue.is_spread = annotations_of(obj).get(names.SPREAD_BY_JOB) == "true"
            queue.weight, queue.priority = spec.get("weight") or 1, spec.get("priority", 0)
            state.unreported_queues[queue] = None
        if terms_in_force(queue) != before:
            state.tree.is_stale = True
            state.note_amounts(queue)
            state.unsorted_gangs.update(queue.gangs)

    def _on_pod_group(self, change: Change) -> None:
        state, gang = self._state, self._state.gangs.get(change.key)
        if change.deleted:
            if gang:
                gang.group = None
                state.unsorted_gangs[gang] = None
            return
        if change.update and gang and gang.group:
            gang.group.version, gang.group.status = change.update.version, change.update.status
            (state.unreported_gangs if state.owns(gang) else state.unsorted_gangs)[gang] = None
            return
        obj = change.object
        metadata, spec = obj["metadata"], obj.get("spec", {})
        gang = gang or self._new_gang(change.key, obj, is_lone=False)
        (state.unreported_gangs if state.owns(gang) else state.unsorted_gangs)[gang] = None
        if gang.annotations != annotations_of(obj) or gang.is_preemptable != is_preemptable(obj):
            read_metadata(gang, obj)
            state.note_new_terms(gang)
            state.unsorted_gangs[gang] = None
        old = gang.group
        if old and (old.uid, old.generation) == (metadata["uid"], metadata["generation"]):
            old.version, old.status = version_of(obj), obj.get("status", {})
            return
        group = read_group(obj)
        if old and old.uid == group.uid:
            with harmless_change(gang):
                gang.group = group
        else:
            gang.group = group
            restore_progress(gang, group.status)
        lay_out(gang, self._enforced_of(group.terms))
        gang.created = metadata["creationTimestamp"]
        gang.priority = self._priority_of(group.priority_class)
        state.join_queue(gang, state.queue_named(spec.get("queue") or names.DEFAULT_QUEUE))
        if self._minds_queues:
            self._reshape(gang)
        state.unsorted_gangs[gang] = None

    def _reshape(self, gang: Gang) -> None:
        """Its pods may have come before it, and named another queue."""
        assert gang.queue
        for pod in list(gang.having(WAITING)):
            self._state.remove_pod(pod)
            pod.shape = self._shapes.in_queue(pod.shape, gang.queue.name)
            self._state.add_pod(pod)

    def _on_pod(self, change: Change) -> None:
        pod, intent = self._state.pods.get(change.key), change.intent
        if pod and (update := change.update) and not (pod.shape.wants_cards and pod.row == NO_ROW):
            if pod.is_abandoned and not intent and not update.node:
                self._note_refused_bind(pod, update.status)
            is_leaving = pod.standing is LEAVING
            self._advance(pod, update.pod_phase, update.node, is_leaving, intent)
            if pod.started is None and pod.running:
                pod.started = start_of(update.status)
        elif pod:
            self._on_whole_pod(change, pod)
        elif not change.deleted:
            self._take_in(change)

    def _on_whole_pod(self, change: Change, pod: Pod) -> None:
        obj, intent = change.object, change.intent
        # One that is deleted before its Binding lands loses its room now, and not when it is gone.
        is_cut_short = pod.is_binding and not intent and is_never_to_be_bound(obj)
        if change.deleted or is_cut_short or pod.uid != obj["metadata"]["uid"]:
            self._bury(pod)
            if not change.deleted:
                self._take_in(change)
            return
        if pod.is_abandoned and not intent and not node_of(obj):
            self._note_refused_bind(pod, obj.get("status", {}))
        if self._is_same_pod(pod, obj):
            self._advance(pod, phase_of(obj), node_of(obj), is_terminating(obj), intent)
            if pod.row != NO_ROW and pod.shape.wants_cards:
                self._reseat(pod, shares_of(obj))
        else:
            self._state.remove_pod(pod)
            self._state.unsorted_gangs[pod.gang] = None
            self._take_in(change, is_new=False)

    def _take_in(self, change: Change, *, is_new: bool = True) -> None:
        state, key, obj, intent = self._state, change.key, change.object, change.intent
        pod = self.read_pod(key, obj, self._gang_of(key, obj))
        pod.standing, pod.row, pod.running = self._standing_of(
            pod, phase_of(obj), node_of(obj), is_terminating(obj), intent
        )
        if intent:
            pod.is_binding, pod.is_abandoned = pod.standing is PLACED, intent.is_abandoned
        if pod.row != NO_ROW:
            pod.started = start_of(obj.get("status", {}))
            pod.is_permanent = bool(pod.bar) and is_of_its_node(obj)
            if pod.shape.wants_cards:
                pod.shares = shares_of(obj)
                pod.shape = pod.shape.given(pod.shares)
        state.add_pod(pod)
        state.unsorted_gangs[pod.gang] = None
        if is_new and pod.standing is PLACED:
            state.rivals_placed |= not pod.bar
            recall_commit(pod.gang, intent.together if intent else bound_with(obj))

    def _reseat(self, pod: Pod, shares: Shares) -> None:
        if shares != pod.shares:
            self._state.move_pod(pod, pod.standing, pod.row, shares)

    def _note_refused_bind(self, pod: Pod, status: Json) -> None:
        condition = condition_of(status, POD_SCHEDULED) or {}
        is_told = condition.get("reason") == SCHEDULER_ERROR
        cause = condition.get("message", "") if is_told else "its Binding was given up"
        self._state.refused_binds.setdefault(pod.gang, f"the pod {pod.key} is not bound: {cause}")
        self._state.volumes.note_given_up(pod)

    def _advance(
        self, pod: Pod, phase: str, node: str, is_leaving: bool, intent: Intent | None
    ) -> None:
        state, gang = self._state, pod.gang
        standing, row, running = self._standing_of(pod, phase, node, is_leaving, intent)
        pod.is_abandoned = intent is not None and intent.is_abandoned
        if running != pod.running:
            gang.running += running - pod.running
            pod.running = running
            state.unreported_gangs[gang] = None
        if standing is not pod.standing or row != pod.row:
            state.rivals_placed |= pod.standing is WAITING and row != NO_ROW
            state.move_pod(pod, standing, row)
            state.unsorted_gangs[gang] = None
        if (is_binding := intent is not None and standing is PLACED) != pod.is_binding:
            gang.binding += is_binding - pod.is_binding
            pod.is_binding = is_binding
            if not gang.binding:
                is_eventful = gang.broken_since is not None or gang.wait or gang.refused_binds
                (state.unsorted_gangs if is_eventful else state.unreported_gangs)[gang] = None

    def _is_same_pod(self, pod: Pod, obj: Json) -> bool:
        """Whether nothing but the pod's progress can have changed."""
        return (
            pod.generation == obj["metadata"].get("generation", "unknown")
            and pod.labels == labels_of(obj)
            and pod.notes == tuple(map(annotations_of(obj).get, self._note_keys))
        )

    def _bury(self, pod: Pod) -> None:
        state, gang = self._state, pod.gang
        state.unsorted_gangs[gang] = None
        was_doomed = pod.uid in state.doomed
        state.doomed.discard(pod.uid)
        # A Job replaces a failed pod that is deleted, so its gang has lost a member that it needs.
        is_replaced = pod.standing is FAILED and gang.group and gang.group.job
        if pod.standing in (SUCCEEDED, FAILED) and not is_replaced:
            if gang.layout:
                gang.layout.excuse(pod)
            with harmless_change(gang):
                state.remove_pod(pod)
            return
        was_whole = gang.whole_at or (pod.part and pod.part.was_whole)
        if pod.row != NO_ROW and was_whole and not was_doomed:
            ghost = replace(
                pod,
                key=pod.uid,
                standing=LEAVING,
                running=False,
                is_binding=False,
                mounts=(),
            )
            state.add_pod(ghost)
            gang.ghosts.append(ghost)
        state.remove_pod(pod)

    def _standing_of(
        self, pod: Pod, phase: str, node: str, is_leaving: bool, intent: Intent | None
    ) -> tuple[Standing, int, bool]:
        node = intent.node if intent else node
        if phase in _ENDINGS:
            return _ENDINGS[phase], NO_ROW, False
        row = self._state.nodes.row_for(node) if node else NO_ROW
        if is_leaving or pod.uid in self._state.doomed:
            standing = LEAVING
        elif node:
            standing = PLACED
        else:
            standing = BARRED if pod.bar else WAITING
        return standing, row, phase == _RUNNING

    def _gang_of(self, key: str, obj: Json) -> Gang:
        state, group_key = self._state, group_key_of(obj)
        if gang := state.gangs.get(group_key):
            return gang
        is_charged = group_key or obj["spec"].get("schedulerName") in names.ALL_SCHEDULER_NAMES
        queue = state.queue_named(queue_of(obj)) if is_charged else None
        is_timed = names.RUNNING_ESTIMATE in annotations_of(obj) and not self._for_agents
        if not group_key and node_of(obj) and not is_timed:
            return state.residents_of(queue)
        gang = self._new_gang(group_key or key, obj, is_lone=not group_key)
        gang.priority = self.priority_in(obj["spec"])
        if not group_key and not self._for_agents:
            read_metadata(gang, obj)
        state.join_queue(gang, queue)
        return gang

    def priority_in(self, spec: Json) -> int:
        if "priority" in spec:
            return int(spec["priority"])
        return self._priority_of(spec.get("priorityClassName", ""))

    def read_pod(self, key: str, obj: Json, gang: Gang) -> Pod:
        """The record of a pod that waits. The state is left as it is."""
        metadata, spec = obj["metadata"], obj["spec"]
        labels, annotations = labels_of(obj), annotations_of(obj)
        task_priority = annotations.get(names.TASK_PRIORITY)
        mounts = mounts_of(obj) if "volumes" in spec else ()
        shape = self._shapes.shape_of(obj, annotations, bool(mounts))
        if self._minds_queues:
            shape = self._shapes.in_queue(shape, gang.queue.name if gang.queue else queue_of(obj))
        return Pod(
            key=key,
            uid=metadata["uid"],
            generation=metadata.get("generation"),
            namespace=metadata["namespace"],
            labels=labels,
            notes=tuple(map(annotations.get, self._note_keys)),
            gang=gang,
            role=annotations.get(names.TASK_SPEC) or labels.get(names.TASK_SPEC, ""),
            shape=shape,
            priority=int(task_priority)
            if task_priority and is_integer(task_priority, bits=32)
            else self.priority_in(spec),
            priority_class=spec.get("priorityClassName", ""),
            bar=bar_of(
                spec,
                shape.fault,
                on_kubernetes=self._on_kubernetes,
                has_group=not gang.is_lone,
                for_agents=self._for_agents,
                problem=annotations.get(names.INVALID, ""),
            ),
            mounts=mounts,
            is_preemptable=is_preemptable_by(annotations, labels),
            never_preempts=spec.get("preemptionPolicy") == _NEVER,
        )

    def _new_gang(self, key: str, obj: Json, *, is_lone: bool) -> Gang:
        created = obj["metadata"]["creationTimestamp"]
        gang = Gang(key, is_lone, None, created, next(self._arrivals), enqueued=is_lone)
        if not is_lone:
            self._state.gangs[key] = gang
        return gang

    def _priority_of(self, class_name: str) -> int:
        return self._state.priorities.get(class_name or self._state.default_priority_class, 0)
