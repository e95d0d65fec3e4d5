"""One PodDisruptionBudget: the pods that it selects, and how many of them may go."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from lahar.api.objects import Json, make_key
from lahar.api.selectors import selector_of
from lahar.scheduling.records import Pod

Task = tuple[str, str]  # A job's key, and a task's name.
Replicas = Mapping[str, Mapping[str, int]]  # By job, then by task.


class Member(NamedTuple):
    task: Task | None
    is_running: bool
    is_ready: bool


class Allowance(NamedTuple):
    evictions: int
    guards_unready: bool  # Whether a pod that runs but is not ready needs one of them.


class DisruptionBudget:
    def __init__(self, budget: Json) -> None:
        self.uid: str = budget["metadata"]["uid"]
        self.generation: int = budget["metadata"].get("generation", 0)
        self._spec = spec = budget.get("spec", {})
        # In policy/v1 an empty selector takes every pod, and a missing one takes none.
        self._selector = selector_of(spec["selector"]) if "selector" in spec else None
        self.members: dict[str, Member] = {}
        self._ready = 0
        self._tasks: Counter[Task | None] = Counter()
        # Nothing says how many pods of no job there should be, so one that went is still missed.
        self._most_loose_pods = 0
        self.status: Json | None = None  # None where no disruption controller runs.
        self._disrupted: set[str] = set()  # Evicted through the API, and about to be deleted.
        self._left_before_status: set[str] = set()  # UIDs.

    def selects(self, pod: Pod) -> bool:
        return self._selector is not None and self._selector.matches(pod.labels)

    def set_member(self, key: str, member: Member | None) -> bool:
        """Returns whether that is news."""
        old = self.members.pop(key, None)
        for each, times in ((old, -1), (member, 1)):
            if each:
                self._ready += times * each.is_ready
                self._tasks[each.task] += times
                if not self._tasks[each.task]:
                    del self._tasks[each.task]
        if member:
            self.members[key] = member
            self._most_loose_pods = max(self._most_loose_pods, self._tasks[None])
        return member != old

    def set_status(self, status: Json | None, namespace: str, leaving: Collection[Pod]) -> None:
        self.status = status
        disrupted = (status or {}).get("disruptedPods", ())
        self._disrupted = {make_key(namespace, name) for name in disrupted}
        self._left_before_status = {pod.uid for pod in leaving}

    def guards(self, key: str, allowance: Allowance) -> bool:
        """Whether evicting the member spends the allowance, by the rules of the Eviction API."""
        member = self.members[key]
        if not member.is_running or key in self._disrupted:
            return False
        return member.is_ready or allowance.guards_unready

    def allowance(self, leaving: Collection[Pod], replicas: Replicas) -> Allowance:
        """`leaving` are its members that are on their way out."""
        going = {pod.key for pod in leaving} | (self._disrupted & self.members.keys())
        healthy = self._ready - sum(self.members[key].is_ready for key in going)
        if self.status is None:
            desired, most = self._desired(replicas)
        else:
            desired = self.status.get("desiredHealthy", 0)
            is_current = self.status.get("observedGeneration", 0) >= self.generation
            most = self.status.get("disruptionsAllowed", 0) if is_current else 0
            # Ready or not, since an eviction marks its pod as not ready.
            most -= sum(pod.running and pod.uid not in self._left_before_status for pod in leaving)
        # Invariant: the healthy pods are counted here even where there is a status. It lags, and
        # cannot tell which evictions it has seen, so alone it would let one allowance go twice.
        evictions = max(min(most, healthy - desired), 0)
        is_lenient = self._spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
        return Allowance(evictions, not (is_lenient or healthy >= desired > 0))

    def _desired(self, replicas: Replicas) -> tuple[int, int]:
        """The pods that must stay healthy, and the most that could be evicted."""
        expected = self._most_loose_pods
        for task, count in self._tasks.items():
            if task:
                job, name = task
                expected += replicas.get(job, {}).get(name, count)
        if "maxUnavailable" in self._spec:
            return max(expected - _scaled(self._spec["maxUnavailable"], expected), 0), expected
        if "minAvailable" in self._spec:
            return _scaled(self._spec["minAvailable"], expected), expected
        return 0, 0  # As in Kubernetes, one with neither bound lets no pod go.


def _scaled(bound: int | str, total: int) -> int:
    """Kubernetes rounds a percentage up, for both bounds."""
    return bound if isinstance(bound, int) else -(-int(bound.removesuffix("%")) * total // 100)
