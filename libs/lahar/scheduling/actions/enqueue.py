"""enqueue: tell controllers that a gang's pods may be created. It charges nothing."""

from lahar.scheduling.config import ENQUEUE
from lahar.scheduling.cycle import Cycle


def enqueue(cycle: Cycle) -> None:
    agenda = cycle.agenda
    for gang in cycle.gangs_from(agenda.turns[ENQUEUE]):
        key = cycle.policy.entry_key(gang)
        if wait := agenda.waiting_room.known_wait(key) or cycle.policy.keep_back(gang):
            agenda.refuse(gang, key, wait)
            if cycle.after_refusal:
                cycle.after_refusal(cycle, gang, key)
        else:
            agenda.enqueue(gang, cycle.now)
            agenda.sort(gang, cycle.now)
