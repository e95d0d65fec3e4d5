"""What the gangs of a namespace use of its ResourceQuotas, and what they are about to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from lahar.api.objects import Json
from lahar.api.quotas import POD_OBJECTS, Traits, counted_as, resource_in, scopes_of
from lahar.api.resources import CPU, MEMORY, PODS, Amounts, add, amount_of, total_of

Usage = dict[Traits, Amounts]


@dataclass(slots=True, eq=False)
class Tenant:
    """A gang, or all of a namespace's pods that have no PodGroup."""

    key: str
    pods: Usage = field(default_factory=dict)
    pod_count: int = 0
    most_pods: int = 0  # Since it was enqueued.
    of_job: Usage | None = None  # Its minimum, where a job's templates tell.
    stated: Amounts | None = None  # The minimum in its PodGroup, if it has one.
    priority_class: str | None = None
    is_enqueued: bool = False
    is_expected: bool = False  # The rest of its minimum is taken to be on its way.

    def count_pod(self, traits: Traits, amounts: Amounts, times: int) -> None:
        self.pod_count += times
        add(self.pods.setdefault(traits, {}), amounts, times)
        if not self.pods[traits]:
            del self.pods[traits]


class Quota:
    def __init__(self, quota: Json) -> None:
        spec = quota.get("spec", {})
        # An API server has let in every pod that exists. Standalone, only enqueue lets pods in.
        self._counts_every_pod = "status" in quota
        self._scopes = scopes_of(spec)
        self.hard: Amounts = {}
        self.keys: dict[str, str] = {}  # How it spells each amount.
        # The API server enforces the copy in the status, which follows the spec.
        for key, quantity in (quota.get("status", {}).get("hard") or spec.get("hard", {})).items():
            bound = amount_of(resource_in(key), quantity)
            if (name := counted_as(key)) and bound <= self.hard.get(name, bound):
                self.hard[name], self.keys[name] = bound, key
        self.used: Amounts = {}
        self.promised: Amounts = {}  # To the gangs whose pods are on their way.

    def count(self, tenant: Tenant, times: int) -> None:
        add(self.used, self._used_by(tenant), times)
        if tenant.is_expected:
            add(self.promised, self.asked_by(tenant), times)

    def free(self) -> Amounts:
        taken = total_of([self.used, self.promised])
        return {name: bound - taken.get(name, 0) for name, bound in self.hard.items()}

    def asked_by(self, tenant: Tenant) -> Amounts:
        """Its minimum, less its pods that are counted already."""
        minimum, used = self.minimum_of(tenant), self._used_by(tenant)
        lacking = {name: minimum.get(name, 0) - used.get(name, 0) for name in self.hard}
        return {name: amount for name, amount in lacking.items() if amount > 0}

    def minimum_of(self, tenant: Tenant) -> Amounts:
        if tenant.of_job is not None:
            return self._covered(tenant.of_job)
        # A PodGroup does not say which of its pods the minimum is made of.
        if not (tenant.stated and all(map(self._covers, tenant.pods or [_guess(tenant)]))):
            return {}
        pods, needed = total_of(tenant.pods.values()), tenant.stated[PODS]
        present = max(pods.get(POD_OBJECTS, 0), needed, 1)
        return {name: amount * needed // present for name, amount in pods.items()} | tenant.stated

    def _used_by(self, tenant: Tenant) -> Amounts:
        return self._covered(tenant.pods) if tenant.is_enqueued or self._counts_every_pod else {}

    def _covered(self, usage: Usage) -> Amounts:
        return total_of(amounts for traits, amounts in usage.items() if self._covers(traits))

    def _covers(self, traits: Traits) -> bool:
        return all(map(traits.are_in, self._scopes))


@dataclass(slots=True)
class Account:
    """One namespace's."""

    quotas: dict[str, Quota] = field(default_factory=dict)
    tenants: dict[str, Tenant] = field(default_factory=dict)

    def set_quota(self, name: str, quota: Quota | None) -> None:
        self.quotas.pop(name, None)
        if quota:
            self.quotas = dict(sorted({**self.quotas, name: quota}.items()))
            for tenant in self.tenants.values():
                quota.count(tenant, 1)

    @contextmanager
    def changing(self, key: str) -> Iterator[Tenant]:
        """The only way to change a tenant, or the quotas' sums would drift."""
        tenant = self.tenants.pop(key, None) or Tenant(key)
        for quota in self.quotas.values():
            quota.count(tenant, -1)
        yield tenant
        for quota in self.quotas.values():
            quota.count(tenant, 1)
        if tenant.pod_count or tenant.stated is not None or tenant.of_job is not None:
            self.tenants[key] = tenant


def _guess(tenant: Tenant) -> Traits:
    """What a PodGroup tells of pods that do not exist yet."""
    asks_for_compute = any(map((tenant.stated or {}).get, (CPU, MEMORY)))
    return Traits(tenant.priority_class, is_best_effort=False if asks_for_compute else None)
