"""Why nothing is evicted for a gang, under a config that evicts."""

import numpy as np

from lahar.api.explanations import NoEviction
from lahar.scheduling.arrays import Mask
from lahar.scheduling.config import PREEMPT, RECLAIM
from lahar.scheduling.eviction.claimer import scarce_for
from lahar.scheduling.eviction.rights import Rights
from lahar.scheduling.explaining.inquiry import Inquiry
from lahar.scheduling.extension_points import Bid
from lahar.scheduling.records import Pod
from lahar.scheduling.waits import plural

_MOST_INSPECTED = 2000
_Finding = tuple[str, str]  # A reason and a message.


def why_no_eviction(inquiry: Inquiry) -> tuple[NoEviction, ...]:
    """One for each action. It runs no search, which could take the scheduler a second."""
    state, policy = inquiry.engine.state, inquiry.engine.policy
    if (held := state.holds.of(inquiry.gang)) and held.hold.is_claim:
        return ()
    judges = {PREEMPT: _of_preempt, RECLAIM: _of_reclaim}
    with state.holds.lifted(inquiry.passes):
        return tuple(
            NoEviction(action, *(_of_the_gang(inquiry) or judge(inquiry)))
            for action, judge in judges.items()
            if action in policy.actions
        )


def _of_the_gang(inquiry: Inquiry) -> _Finding | None:
    state, policy, gang = inquiry.engine.state, inquiry.engine.policy, inquiry.gang
    if not state.may_evict(gang):
        return "PreemptionPolicy", "its preemptionPolicy is Never"
    if not policy.may_claim(gang):
        return "HasMinimum", "it has its minimum, and nothing is evicted for its other pods"
    if state.now < gang.claims_from:
        return "Resting", "its last hold gained nothing, and it must wait for its next"
    return None


def _of_preempt(inquiry: Inquiry) -> _Finding:
    tenants, gang, queue = inquiry.engine.state.tenants(), inquiry.gang, inquiry.queue
    own = [code for sort, code in tenants.sorts.of.items() if sort.queue is queue]
    lower = np.isin(tenants.sort, own) & (tenants.priority < gang.priority) & (tenants.row >= 0)
    if not lower.any():
        message = f"nothing that runs in the queue {queue.name} has a priority below its own"
        return "NoLowerPriority", f"{message}, {gang.priority}"
    return _of_candidates(inquiry, lower, PREEMPT, "of lower priority")


def _of_reclaim(inquiry: Inquiry) -> _Finding:
    state, policy, gang = inquiry.engine.state, inquiry.engine.policy, inquiry.gang
    if not policy.reclaimers:
        return "NoShares", "no plugin in the scheduler's config says what a queue deserves"
    bid = Bid(
        inquiry.queue,
        inquiry.asked,
        scarce_for(inquiry.selection, inquiry.engine.state.nodes, inquiry.engine.placer.rankings),
        gang.was_evicted,
    )
    rights, tenants = Rights(state, policy, gang, bid=bid), state.tenants()
    if not rights.is_entitled():
        return "NotOwed", f"the queue {inquiry.queue.name} would be above its deserved share"

    placed = np.flatnonzero(tenants.row >= 0)
    examples = np.full(len(tenants.sorts) + 1, -1)  # A pod of each sort speaks for all of it.
    examples[tenants.sort[placed]] = placed
    lent = [
        tenants.sort[tenants.slot_of[pod]]
        for pod in tenants.pods_at(examples[examples >= 0])
        if pod.gang.queue is not inquiry.queue
        and rights.ground_against(pod, dict.fromkeys(pod.shape.request, 1))
    ]
    if not lent:
        return "NothingBorrowed", "no reclaimable queue is above its share and its guarantee"
    borrowed = np.isin(tenants.sort, lent) & (tenants.row >= 0)
    return _of_candidates(inquiry, borrowed, RECLAIM, "in queues that have borrowed")


def _of_candidates(inquiry: Inquiry, among: Mask, action: str, which: str) -> _Finding:
    slots = np.flatnonzero(among)
    inspected = inquiry.engine.state.tenants().pods_at(slots[:_MOST_INSPECTED])
    protections = [kind for pod in inspected if (kind := _protection_of(pod, action, inquiry))]
    pods = f"{plural(len(slots), 'pod')} {which}"
    if not protections:
        return "NotEnough", f"of the {pods}, none have been found whose eviction would start it"
    count = f"{'at least ' * (len(slots) > len(inspected))}{len(protections)}"
    kinds = "; ".join(sorted(set(protections)))
    return "Protected", f"of the {pods}, {count} may not be evicted ({kinds})"


def _protection_of(pod: Pod, action: str, inquiry: Inquiry) -> str:
    """It names nothing, since the pod may be another tenant's."""
    state, protections = inquiry.engine.state, inquiry.engine.policy.protections[action]
    if not (pod.is_preemptable and pod.gang.is_preemptable):
        return "not preemptable"
    until = max([veto.spared_until(pod) for veto in protections.vetoes], default=0.0)
    if until > state.now:
        return "spared for a while" if until < np.inf else "never evicted"
    budgets = (each for keeper in protections.budgets for each in keeper.budgets_of(pod, state))
    return "a disruption budget" if any(each.allowed <= 0 for each in budgets) else ""
