"""pdb: no eviction takes more pods than their PodDisruptionBudgets allow."""

from collections import defaultdict
from collections.abc import Iterator

from lahar.api import names
from lahar.api.changes import Change
from lahar.api.kinds import DISRUPTION_BUDGET, JOB, POD
from lahar.api.objects import condition_of, make_key, split_key
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.extension_points import Budget
from lahar.scheduling.plugins.disruption_budget import Allowance, DisruptionBudget, Member
from lahar.scheduling.records import NO_ROW, Pod
from lahar.scheduling.state import ClusterState


class DisruptionBudgets:
    kinds = frozenset({DISRUPTION_BUDGET, JOB, POD})

    def __init__(self, arguments: Arguments) -> None:
        self._budgets: dict[str, dict[str, DisruptionBudget]] = {}  # By namespace, then by key.
        self._selecting: dict[str, dict[str, DisruptionBudget]] = {}  # By pod, then by key.
        self._unready: set[str] = set()  # The pods that run, but are not ready.
        self._replicas: dict[str, dict[str, int]] = {}  # By job, then by task.
        # These hold until something is observed, or the leaving pods are others.
        self._allowances: dict[str, Allowance] = {}
        self._leaving: dict[str, list[Pod]] = {}  # By budget.
        self._leaving_mark: tuple[int, Pod | None] | None = None

    def observe(self, change: Change, state: ClusterState) -> None:
        if change.kind == POD:
            is_news = self._on_pod(change, state)
        elif change.kind == JOB:
            is_news = self._on_job(change)
        else:
            is_news = self._on_budget(change, state)
        self._leaving_mark = None
        state.openings.amounts_moved |= is_news

    def budgets_of(self, pod: Pod, state: ClusterState) -> Iterator[Budget]:
        if not (budgets := self._selecting.get(pod.key)):
            return
        self._follow_leaving(state)
        for key, budget in budgets.items():
            if not (allowance := self._allowances.get(key)):
                allowance = budget.allowance(self._leaving.get(key, ()), self._replicas)
                self._allowances[key] = allowance
            if budget.guards(pod.key, allowance):
                yield Budget(f"PodDisruptionBudget {key}", allowance.evictions)

    def _follow_leaving(self, state: ClusterState) -> None:
        # A pod that begins to leave comes last, so this changes whenever the pods do.
        mark = (len(state.leaving), next(reversed(state.leaving), None))
        if mark != self._leaving_mark:
            self._leaving_mark, self._allowances, self._leaving = mark, {}, defaultdict(list)
            for pod in state.leaving:
                for key in self._selecting.get(pod.key, ()):
                    self._leaving[key].append(pod)

    def _on_pod(self, change: Change, state: ClusterState) -> bool:
        key, pod = change.key, state.pods.get(change.key)
        self._unready.discard(key)
        if pod and pod.running:
            status = change.update.status if change.update else change.object["status"]
            if (condition_of(status, "Ready") or {}).get("status") != "True":
                self._unready.add(key)
        # Its labels are the same after an update, and so are its budgets.
        budgets = (
            self._selecting.get(key) if change.update else self._budgets.get(split_key(key)[0])
        )
        is_news = False
        for budget_key, budget in list((budgets or {}).items()):
            is_news |= self._enrol(key, pod, budget_key, budget)
        return is_news

    def _on_job(self, change: Change) -> bool:
        if change.update:
            return False
        old = self._replicas.pop(change.key, None)
        if not change.deleted:
            tasks = change.object["spec"]["tasks"]
            self._replicas[change.key] = {task["name"]: task["replicas"] for task in tasks}
        return old is not None and split_key(change.key)[0] in self._budgets

    def _on_budget(self, change: Change, state: ClusterState) -> bool:
        key, obj, namespace = change.key, change.object, split_key(change.key)[0]
        budgets = self._budgets.setdefault(namespace, {})
        old, metadata = budgets.get(key), obj["metadata"]
        identity = metadata["uid"], metadata.get("generation", 0)
        if old and (change.deleted or (old.uid, old.generation) != identity):
            del budgets[key]
            for pod_key in list(old.members):
                self._enrol(pod_key, None, key, old)
        if change.deleted:
            if not budgets:
                del self._budgets[namespace]
            return True
        is_new = key not in budgets
        if is_new:
            budgets[key] = DisruptionBudget(obj)
        budget = budgets[key]
        leaving = [pod for pod in state.leaving if pod.namespace == namespace]
        budget.set_status(obj.get("status"), namespace, leaving)
        for pod in state.pods.values() if is_new else ():
            if pod.namespace == namespace and pod.key != pod.uid:  # A ghost is keyed by its UID.
                self._enrol(pod.key, pod, key, budget)
        return True

    def _enrol(self, key: str, pod: Pod | None, budget_key: str, budget: DisruptionBudget) -> bool:
        """Put the pod in the budget or take it out. Returns whether that changed anything."""
        if pod and budget.selects(pod):
            self._selecting.setdefault(key, {})[budget_key] = budget
            return budget.set_member(key, self._as_member(pod, budget))
        if key not in budget.members:
            return False
        del self._selecting[key][budget_key]
        if not self._selecting[key]:
            del self._selecting[key]
        return budget.set_member(key, None)

    def _as_member(self, pod: Pod, budget: DisruptionBudget) -> Member:
        job = pod.labels.get(names.JOB_NAME)
        task = (make_key(pod.namespace, job), pod.role) if job else None
        # Standalone, the scheduler is not told when a pod of no group starts.
        is_taken_to_run = budget.status is None and pod.gang.is_lone and pod.row != NO_ROW
        is_running = pod.running or is_taken_to_run
        return Member(task, is_running, is_running and pod.key not in self._unready)
