"""A queue's limits, applied to the pods that a gang would add."""

from typing import NamedTuple

from lahar.api.resources import Amounts, format_amount
from lahar.scheduling.extension_points import Limit
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Queue
from lahar.scheduling.waits import ForAmounts, Gauge, Reason, Wait


class Excess(NamedTuple):
    limit: Limit
    resource: str
    amount: int
    # Two queues whose gangs each need more than a fair share would otherwise wait for ever.
    may_be_waived: bool


class Quota:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def excess(self, queue: Queue, asked: Amounts, *, firm_only: bool) -> Excess | None:
        """The limit that `asked` would break: the first that cannot be waived, else any."""
        found = None
        for limit in self._policy.limits(queue):
            if limit.soft and firm_only:
                continue
            for resource, allowed in limit.amounts.items():
                held = queue.allocated.get(resource, 0)
                if resource in asked and (over := held + asked[resource] - allowed) > 0:
                    found = Excess(limit, resource, over, limit.soft and not held)
                    if not found.may_be_waived:
                        return found
        return found

    def wait_for(self, queue: Queue, asked: Amounts, excess: Excess, *, firm_only: bool) -> Wait:
        limit, resource = excess.limit, excess.resource
        held = queue.allocated.get(resource, 0)
        wanted, used, reached, allowed, over = (
            format_amount(resource, amount)
            for amount in (
                asked[resource],
                held,
                held + asked[resource],
                limit.amounts[resource],
                excess.amount,
            )
        )
        return Wait(
            Reason.QUEUE_LIMIT,
            f"the queue {queue.name} would reach {resource} {reached}, and its {limit.name} is "
            f"{allowed} ({used} in use, {wanted} asked for)",
            f"the queue's other work frees {resource} {over}, or its {limit.name} grows by that",
            (ForAmounts(Gauge(self._headroom, (queue, firm_only)), asked),),
        )

    def _headroom(self, queue: Queue, firm_only: bool) -> Amounts:
        headroom: Amounts = {}
        for limit in self._policy.limits(queue):
            for resource, allowed in limit.amounts.items():
                held = queue.allocated.get(resource, 0)
                if not limit.soft or (held and not firm_only):
                    left = max(allowed - held, 0)
                    headroom[resource] = min(left, headroom.get(resource, left))
        return headroom
