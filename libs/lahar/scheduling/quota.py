"""A queue's limits, applied to the pods that a gang would add."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from lahar.api.resources import Amounts, format_amount
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Limit, Queue
from lahar.scheduling.waits import ForAmounts, Gauge, Reason, Wait


class Shares(Enum):
    """How a trial treats a queue's limits."""

    KEPT = auto()
    WAIVED_IF_IDLE = auto()
    IGNORED = auto()  # The soft ones.
    CLAIMED = auto()  # All were met when room was claimed. Only the capabilities must be met again.


class Excess(NamedTuple):
    limit: Limit
    resource: str
    amount: int
    # Two queues whose gangs each need more than a fair share would otherwise wait for ever.
    may_be_waived: bool


def taken_of(limit: Limit, queue: Queue, resource: str) -> tuple[int, int]:
    """What counts against the limit: in use, and held."""
    owner = limit.of or queue
    return owner.used(resource), (owner.held if limit.held is None else limit.held).get(resource, 0)


class Quota:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def excess(
        self, queue: Queue, asked: Amounts, shares: Shares, used_before: Amounts | None = None
    ) -> Excess | None:
        """The limit that `asked` would break: the first that cannot be waived, else any.

        A queue that swaps work, and ends with no more than `used_before`, takes from nobody. Only a
        firm limit can then be in its way, and no hold.
        """
        found = None
        for limit in self._limits(queue, shares):
            for resource, allowed in limit.amounts.items():
                if resource in asked:
                    used, held = taken_of(limit, queue, resource)
                    taken = used if shares is Shares.CLAIMED else used + held
                    over = taken + asked[resource] - allowed
                    if used_before is not None and limit.of in (None, queue):
                        most = used_before[resource]
                        most = most if limit.soft else min(most, allowed)
                        over = min(over, used + asked[resource] - most)
                    if over > 0:
                        found = Excess(limit, resource, over, limit.soft and not taken)
                        if not found.may_be_waived:
                            return found
        return found

    def wait_for(self, queue: Queue, asked: Amounts, excess: Excess) -> Wait:
        limit, resource = excess.limit, excess.resource
        used, held = taken_of(limit, queue, resource)
        allowed = limit.amounts[resource]

        def show(amount: int) -> str:
            return format_amount(resource, amount)

        owner = limit.of or queue
        scope = owner if limit.held is None else None
        whose = owner.name if owner is queue else f"{owner.name}, which is above {queue.name},"
        kept = f"{show(held)} held for other jobs, " if held else ""
        return Wait(
            Reason.QUEUE_LIMIT,
            f"the queue {whose} would reach {resource} {show(allowed + excess.amount)}, and its "
            f"{limit.name} is {show(allowed)} ({show(used)} in use, {kept}"
            f"{show(asked[resource])} asked for)",
            f"the queue's other work frees {resource} {show(excess.amount)}, or its {limit.name} "
            "grows by that",
            (ForAmounts(Gauge(self._headroom, (queue, limit.name, limit.of), scope), asked),),
        )

    def _limits(self, queue: Queue, shares: Shares) -> Iterable[Limit]:
        limits = self._policy.limits(queue)
        if shares is Shares.IGNORED:
            return (limit for limit in limits if not limit.soft)
        return (limit for limit in limits if limit.of) if shares is Shares.CLAIMED else limits

    def _headroom(self, queue: Queue, name: str, of: Queue | None) -> Amounts:
        """It errs toward waking: holds are left out, since a gang may be let past them."""
        headroom: Amounts = {}
        for limit in self._policy.limits(queue):
            is_meant = limit.name == name and limit.of is of
            for resource, allowed in limit.amounts.items() if is_meant else ():
                used, _ = taken_of(limit, queue, resource)
                if used or not limit.soft:
                    headroom[resource] = max(allowed - used, 0)
        return headroom
