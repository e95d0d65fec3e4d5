"""resourcequota: a gang is enqueued only if its namespace's quotas have room for its minimum."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lahar.api.changes import Change
from lahar.api.jobs import pod_group_name
from lahar.api.kinds import JOB, POD, POD_GROUP, RESOURCE_QUOTA
from lahar.api.objects import Json, make_key, split_key
from lahar.api.pods import ENDED_PHASES, group_key_of, is_terminating, phase_of
from lahar.api.quotas import POD_OBJECTS, Traits, pod_traits, pod_usage, resource_in, stated_usage
from lahar.api.resources import Amounts, add, format_amount
from lahar.api.times import parse_timestamp
from lahar.api.work_queue import WorkQueue, earliest
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.plugins.quota_accounts import Account, Quota, Tenant, Usage
from lahar.scheduling.records import Gang
from lahar.scheduling.state import ClusterState
from lahar.scheduling.status import GroupPhase, is_enqueued
from lahar.scheduling.waits import ForAmounts, Gauge, Reason, Wait

# How long quota is kept for the missing pods of an enqueued gang, while none of them comes.
_PROMISE_SECONDS = 30.0
_NOT_STARTED = (None, "", GroupPhase.PENDING, GroupPhase.INQUEUE)
_ENDED_POD = {POD_OBJECTS: 1}


class _Charge(NamedTuple):
    tenant: str
    traits: Traits
    amounts: Amounts


class NamespaceQuotas:
    """Adds up the pods itself. A quota's status would lag behind them, and standalone has none."""

    kinds = frozenset({RESOURCE_QUOTA, JOB, POD_GROUP, POD})

    def __init__(self, arguments: Arguments) -> None:
        self._accounts: dict[str, Account] = {}
        self._charges: dict[str, _Charge] = {}  # By pod.
        self._overdue_pods: WorkQueue[str] = WorkQueue()
        self._lapsing: WorkQueue[str] = WorkQueue()  # Tenants.
        self._renewed: set[str] = set()  # The tenants whose promises count from the next cycle.
        # Another gatekeeper may still refuse it, so whether it was enqueued is seen only later.
        self._let_through: str | None = None

    def keep_back(self, gang: Gang, state: ClusterState) -> Wait | None:
        self._follow_up(state)
        account = self._accounts[split_key(gang.key)[0]]
        tenant = account.tenants[gang.key]
        waits = [self._refusal(key, quota, tenant) for key, quota in account.quotas.items()]
        if wait := max(filter(None, waits), key=lambda wait: wait.stalled, default=None):
            return wait
        self._let_through = gang.key
        return None

    def entry_key(self, gang: Gang) -> Hashable:
        """Equal for the gangs of a namespace that it answers alike, so they can wait in line."""
        account = self._accounts[split_key(gang.key)[0]]
        tenant = account.tenants[gang.key]
        return tuple(
            (frozenset(quota.asked_by(tenant).items()), frozenset(quota.minimum_of(tenant).items()))
            for quota in account.quotas.values()
        )

    def observe(self, change: Change, state: ClusterState) -> None:
        if change.kind == POD:
            self._on_pod(change, state)
        elif change.kind == POD_GROUP:
            self._on_group(change, state)
        elif change.kind == RESOURCE_QUOTA:
            self._on_quota(change, state)
        elif not change.update:
            self._on_job(change, state)

    def tick(self, state: ClusterState, now: float) -> float | None:
        self._follow_up(state)
        while self._renewed:
            self._lapsing.add_at(self._renewed.pop(), now + _PROMISE_SECONDS)
        while key := self._lapsing.pop(now):
            with self._changing(key, state) as tenant:
                tenant.is_expected = False
        while key := self._overdue_pods.pop(now):
            self._charge(key, self._charges[key]._replace(amounts=_ENDED_POD), state)
        return earliest(self._lapsing.next_due(), self._overdue_pods.next_due())

    def _refusal(self, key: str, quota: Quota, tenant: Tenant) -> Wait | None:
        asked, free = quota.asked_by(tenant), quota.free()
        lacking = [name for name, amount in asked.items() if amount > free[name]]
        if not lacking:
            return None
        minimum = quota.minimum_of(tenant)
        too_large = [name for name in lacking if minimum[name] > quota.hard[name]]
        name = (too_large or lacking)[0]

        def shown(amount: int) -> str:
            return format_amount(resource_in(name), amount)

        bounded, hard = quota.keys[name], quota.hard[name]
        more = "" if asked[name] == minimum[name] else " more"
        message = (
            f"it needs {bounded} {shown(asked[name])}{more}, and the ResourceQuota {key} allows "
            f"{shown(hard)}, of which {shown(quota.used.get(name, 0))} is used"
        )
        if promised := quota.promised.get(name):
            message += f" and {shown(promised)} is kept for pods that are being created"
        remedy = f"raise the quota's {bounded} to {shown(hard + asked[name] - free[name])}, or "
        remedy += "make the job smaller" if too_large else "wait for pods in the namespace to end"
        trigger = ForAmounts(Gauge(self._free, (key,)), asked)
        return Wait(Reason.NAMESPACE_QUOTA, message, remedy, (trigger,), stalled=bool(too_large))

    def _free(self, key: str) -> Amounts:
        account = self._accounts.get(split_key(key)[0])
        return account.quotas[key].free() if account and key in account.quotas else {}

    def _follow_up(self, state: ClusterState) -> None:
        if key := self._let_through:
            self._let_through = None
            self._review(key, state)

    def _review(self, key: str, state: ClusterState) -> None:
        tenant = self._accounts.get(split_key(key)[0], Account()).tenants.get(key)
        if tenant and tenant.is_enqueued != _is_enqueued(key, state):
            with self._changing(key, state):
                pass  # Every change ends with a look at the gang.

    def _on_quota(self, change: Change, state: ClusterState) -> None:
        with self._account(change.key) as account:
            account.set_quota(change.key, None if change.deleted else Quota(change.object))
            for key in account.tenants:
                if (gang := state.gangs.get(key)) and not gang.enqueued:
                    state.unsorted_gangs[gang] = None

    def _on_group(self, change: Change, state: ClusterState) -> None:
        if change.update:
            self._review(change.key, state)
            return
        with self._changing(change.key, state) as tenant:
            tenant.stated = None
            if not change.deleted:
                spec = change.object.get("spec", {})
                tenant.stated = stated_usage(spec.get("minResources", {}), spec.get("minMember", 0))
                tenant.priority_class = spec.get("priorityClassName") or None

    def _on_job(self, change: Change, state: ClusterState) -> None:
        (namespace, name), job = split_key(change.key), change.object
        identity = {"metadata": {"name": name, "uid": job["metadata"]["uid"]}}
        key = make_key(namespace, pod_group_name(identity))
        with self._changing(key, state) as tenant:
            tenant.of_job = None if change.deleted else _minimum_of(job["spec"], state)
        if (gang := state.gangs.get(key)) and not gang.enqueued:
            state.unsorted_gangs[gang] = None

    def _on_pod(self, change: Change, state: ClusterState) -> None:
        key = change.key
        if change.update and (old := self._charges.get(key)):
            if change.update.pod_phase in ENDED_PHASES:
                self._charge(key, old._replace(amounts=_ENDED_POD), state)
            return
        self._overdue_pods.cancel_timer(key)
        if change.deleted:
            self._charge(key, None, state)
            return
        pod, metadata = change.object, change.object["metadata"]
        tenant = group_key_of(pod) or _ungrouped(metadata["namespace"])
        amounts = _ENDED_POD if phase_of(pod) in ENDED_PHASES else pod_usage(pod["spec"])
        traits = pod_traits(pod["spec"], state.default_priority_class)
        self._charge(key, _Charge(tenant, traits, amounts), state)
        if is_terminating(pod):
            # Kubernetes stops charging a pod that is stuck, a second grace period after it was due.
            grace = metadata.get("deletionGracePeriodSeconds", 0)
            self._overdue_pods.add_at(key, parse_timestamp(metadata["deletionTimestamp"]) + grace)

    def _charge(self, key: str, new: _Charge | None, state: ClusterState) -> None:
        old = self._charges.pop(key, None)
        if new:
            self._charges[key] = new
        for charge, times in () if new == old else ((old, -1), (new, 1)):
            if charge:
                with self._changing(charge.tenant, state) as tenant:
                    tenant.count_pod(charge.traits, charge.amounts, times)

    @contextmanager
    def _account(self, key: str) -> Iterator[Account]:
        namespace = split_key(key)[0]
        account = self._accounts.pop(namespace, None) or Account()
        yield account
        if account.quotas or account.tenants:
            self._accounts[namespace] = account

    @contextmanager
    def _changing(self, key: str, state: ClusterState) -> Iterator[Tenant]:
        with self._account(key) as account, account.changing(key) as tenant:
            yield tenant
            self._follow_gang(tenant, state)
            state.openings.amounts_moved |= bool(account.quotas)

    def _follow_gang(self, tenant: Tenant, state: ClusterState) -> None:
        """A promise begins at enqueue, and each pod that comes renews it, until all have come."""
        key = tenant.key
        group = state.gangs[key].group if key in state.gangs else None
        was_enqueued, tenant.is_enqueued = tenant.is_enqueued, _is_enqueued(key, state)
        has_new_pod = tenant.is_expected and tenant.pod_count > tenant.most_pods
        if not (group and tenant.is_enqueued) or tenant.pod_count >= max(group.min_member, 1):
            tenant.is_expected = False
            self._renewed.discard(key)
            self._lapsing.cancel_timer(key)
        elif has_new_pod or (not was_enqueued and group.status.get("phase") in _NOT_STARTED):
            tenant.is_expected, tenant.most_pods = True, tenant.pod_count
            self._renewed.add(key)


def _ungrouped(namespace: str) -> str:
    return make_key(namespace, "")


def _is_enqueued(key: str, state: ClusterState) -> bool:
    """Also true of pods that need no enqueue, or are past it."""
    if not (gang := state.gangs.get(key)):
        return key == _ungrouped(split_key(key)[0])
    # Another replica's gang is known to be enqueued only by its status.
    is_said_to_be = gang.group is not None and is_enqueued(gang.group.status)
    return gang.enqueued or is_said_to_be or bool(gang.members or gang.allocated)


def _minimum_of(job: Json, state: ClusterState) -> Usage:
    """Of the same pods as its minResources, which has neither their limits nor their scopes."""

    def priority(task: Json) -> int:
        return state.priorities.get(task["template"]["spec"].get("priorityClassName"), 0)

    tasks, missing = sorted(job["tasks"], key=priority, reverse=True), job["minAvailable"]
    has_room = missing >= sum(task["minAvailable"] for task in tasks)
    first = [(task, task["minAvailable"] * has_room) for task in tasks]
    spare = [(task, task["replicas"] - count) for task, count in first]
    minimum: Usage = {}
    for task, offered in first + spare:
        if count := min(offered, missing):
            spec = task["template"]["spec"]
            traits = pod_traits(spec, job.get("priorityClassName") or state.default_priority_class)
            add(minimum.setdefault(traits, {}), pod_usage(spec), count)
            missing -= count
    return minimum
