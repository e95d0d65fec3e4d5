"""A short campaign on each back end, and proof that a campaign can fail."""

import re

import pytest

from chaos.campaign import Campaign
from chaos.faults import Action, Fault, deal
from chaos.kubernetes import Kubernetes
from chaos.standalone import Standalone

SEED = 1

pytestmark = pytest.mark.timeout(900)


def one_of_each(targets):
    """The shortest campaign that has every action."""
    for count in range(len(targets), 100):
        rounds = deal(SEED, targets, count)
        if {fault.action for faults in rounds for fault in faults} == set(targets):
            return rounds
    raise AssertionError("the dealer misses an action")


@pytest.mark.parametrize("rig", [Standalone, Kubernetes])
async def test_nothing_is_overbooked_lost_or_left_partial(rig, tmp_path):
    rounds = one_of_each(rig.targets())

    outcome = await Campaign(rig(tmp_path), SEED, print).run(rounds)

    assert outcome.violations == []
    assert len(outcome.recoveries) == len(rounds)
    assert outcome.receipts.placed
    assert outcome.verdict.evictions


async def test_it_fails_without_the_binders_check(tmp_path):
    """A scheduler that hears no news goes on giving away the room that others have taken."""
    deaf = [Fault(Action.STALL, "agent-scheduler>redis", after=0.5, seconds=2)]

    outcome = await Campaign(Standalone(tmp_path, checks_room=False), SEED, print).run([deaf] * 10)

    overbooked = re.compile(r"(Node|Queue) \S+ has nvidia.com/gpu \d+ of \d+")
    assert any(map(overbooked.match, outcome.violations))
