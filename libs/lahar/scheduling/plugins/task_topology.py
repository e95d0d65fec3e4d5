"""task-topology: keep some of a gang's tasks on the same nodes, and others apart."""

from collections.abc import Collection

from lahar.api.changes import Change
from lahar.api.errors import unknown
from lahar.api.kinds import POD_GROUP
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats, Mask
from lahar.scheduling.plugins.task_buckets import Buckets
from lahar.scheduling.plugins.task_rules import ANNOTATIONS, TaskRules
from lahar.scheduling.records import Gang, Pod, Standing
from lahar.scheduling.state import ClusterState

_LIVE = (Standing.WAITING, Standing.BARRED, Standing.PLACED)


class _Topology:
    """One gang's rules, and its buckets for as long as it has the same pods."""

    def __init__(self, gang: Gang, declared: Collection[str]) -> None:
        self._gang = gang
        self._declared = declared
        self._rules = rules = TaskRules(gang.annotations)
        self._ruled = {task for task, index in rules.tasks.items() if rules.has_rule(index)}
        self._buckets = Buckets(rules, [])

    def fault(self) -> str | None:
        gang, group = self._gang, self._gang.group
        # A Job declares its tasks. Those of other gangs are known only once the pods are there.
        if not group or not (group.job or gang.unplaced >= max(group.min_member, 1)):
            return None
        known = [*self._declared, *filter(None, gang.role_counts)]
        for task, key in self._rules.named_in.items():
            if task not in known:
                return f"the annotation {key} names an {unknown('task', task, known)}"
        return None

    def order_of(self, pod: Pod) -> float:
        """By bucket and then by task. The pods that are in no bucket come last."""
        tasks, buckets = self._rules.tasks, self._buckets
        if pod.role in self._ruled and pod not in buckets:
            buckets = self.refresh()
        bucket = buckets.number_of(pod) if pod in buckets else len(self._gang.pods)
        return bucket + tasks.get(pod.role, len(tasks)) / (len(tasks) + 1)

    def appeal(self, pod: Pod, state: ClusterState) -> Floats | float:
        if pod.role not in self._ruled or pod not in (buckets := self.refresh()):
            return 0.0
        return buckets.appeal(pod, state.nodes)

    def refresh(self) -> Buckets:
        ruled = self._ruled
        pods = [p for p in self._gang.pods.values() if p.role in ruled and p.standing in _LIVE]
        if pods != self._buckets.pods:
            self._buckets = Buckets(self._rules, pods)
        return self._buckets


class TaskTopology:
    kinds = frozenset({POD_GROUP})
    for_batch_only = True

    def __init__(self, arguments: Arguments) -> None:
        self._weight = arguments.number("task-topology.weight", 1)
        self._topologies: dict[Gang, _Topology] = {}
        self._malformed: dict[Gang, str] = {}

    def observe(self, change: Change, state: ClusterState) -> None:
        gang = state.gangs.get(change.key)
        is_known = gang in self._topologies or gang in self._malformed
        if not gang or (is_known and change.update and not change.deleted):
            return
        self._topologies.pop(gang, None)
        self._malformed.pop(gang, None)
        if gang.group and any(key in gang.annotations for key in ANNOTATIONS):
            declared = list(change.object.get("spec", {}).get("minTaskMember", ()))
            try:
                self._topologies[gang] = _Topology(gang, declared)
            except ValueError as error:
                self._malformed[gang] = str(error)

    def fault_in(self, gang: Gang) -> str | None:
        topology = self._topologies.get(gang)
        return topology.fault() if topology else self._malformed.get(gang)

    def concerns(self, pod: Pod) -> bool:
        return pod.gang in self._topologies

    def pod_key(self, pod: Pod) -> float:
        topology = self._topologies.get(pod.gang)
        return topology.order_of(pod) if topology else 0.0

    def score_near(self, pod: Pod, feasible: Mask, state: ClusterState) -> Floats | float:
        topology = self._topologies.get(pod.gang)
        return MAX_SCORE * self._weight * topology.appeal(pod, state) if topology else 0.0
