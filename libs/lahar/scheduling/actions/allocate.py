"""allocate and backfill: place each gang's minimum at once, and then its other pods one by one."""

from collections.abc import Hashable
from itertools import chain, islice

from lahar.scheduling.config import ALLOCATE, BACKFILL
from lahar.scheduling.cycle import Cycle
from lahar.scheduling.quota import Shares
from lahar.scheduling.records import Gang, Need
from lahar.scheduling.trial import Refusal

_ONE_MORE = Need(1)
_LONGEST_RUN = 64


def allocate(cycle: Cycle) -> None:
    agenda = cycle.agenda
    _place_in_turn(cycle, ALLOCATE)
    if not agenda.turns[ALLOCATE]:
        for gang in cycle.gangs_from(agenda.last_resorts):
            _place(cycle, gang, Shares.WAIVED_IF_IDLE, has_rivals=True)


def backfill(cycle: Cycle) -> None:
    """The same, for gangs whose waiting pods ask for no resources, and so use up no share."""
    _place_in_turn(cycle, BACKFILL)


def _place_in_turn(cycle: Cycle, action: str) -> None:
    turns = cycle.agenda.turns[action]
    shares = Shares.KEPT if action == ALLOCATE else Shares.IGNORED
    for gang in cycle.gangs_from(turns):
        has_rivals = bool(turns or cycle.agenda.waiting_room.has_next_after(gang))
        _place(cycle, gang, shares, has_rivals=has_rivals)


def _place(cycle: Cycle, gang: Gang, shares: Shares, *, has_rivals: bool) -> None:
    agenda, trials = cycle.agenda, cycle.trials
    minimum = cycle.policy.need_of(gang)
    need = minimum if minimum.pods else _ONE_MORE
    if agenda.waiting_room:
        key = _line_key(cycle, gang, need)
        if wait := agenda.waiting_room.known_wait(key):
            agenda.refuse(gang, key, wait)
            return

    result = None
    if not minimum.pods and not has_rivals and len(gang.batches) == 1:
        # With nobody to take turns with, a run of pods lands just as they would one by one.
        (batch,) = gang.batches.values()
        # But pods that are committed together wait for each other's volumes.
        if len(batch.pods) > 1 and not batch.shape.has_claims:
            result = trials.run(gang, Need(min(len(batch.pods), _LONGEST_RUN)), shares)
    if not isinstance(result, list):
        result = trials.run(gang, need, shares)

    if not isinstance(result, Refusal):
        cycle.propose(gang, result)
        agenda.sort(gang, cycle.now)
    elif result.might_be_waived:
        agenda.last_resorts.add(gang)
    else:
        agenda.refuse(gang, _line_key(cycle, gang, need), result.wait)


def _line_key(cycle: Cycle, gang: Gang, need: Need) -> Hashable:
    """Equal for gangs whose trials must end alike."""
    policy = cycle.policy
    telling = need.pods if cycle.state.neighbours.tallies else 1
    firsts = (islice(policy.in_order(batch), telling) for batch in gang.batches.values())
    is_concerned = any(map(policy.concerns, chain.from_iterable(firsts)))
    if gang.broken_since is not None or policy.start_judges or is_concerned:
        return gang
    if cycle.state.volumes.uses and any(shape.has_claims for _, shape in gang.batches):
        return gang
    offers = [(*key, min(len(batch.pods), need.pods)) for key, batch in gang.batches.items()]
    return gang.queue, need, frozenset(offers)
