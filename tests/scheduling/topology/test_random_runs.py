"""Random work on a changing network. The promise checker judges each step."""

from collections import Counter

from tests.scheduling.random_run import SETUPS, seeds
from tests.scheduling.topology.random_network import NetworkRun

OVERRUNS_ON_ITS_OWN_HOLD = 1180  # A broken gang's member does, and must not be its victim.


def explain_all(run):
    for scheduler in run.schedulers():
        for gang in list(scheduler.state.gangs.values()):
            if gang.wait:
                assert scheduler.explain_in_full(gang, run.world.now).reason


def test_limits_hold_and_sub_groups_start_and_go_whole_through_losses_and_restarts():
    tally = Counter()
    for seed in (*seeds(8), OVERRUNS_ON_ITS_OWN_HOLD):
        run = NetworkRun(seed, SETUPS[seed % len(SETUPS)])
        for _ in range(10):
            run.step(may_be_endless=True)
        explain_all(run)
        run.advance(1200)
        assert run.referee.faults == [], seed
        tally += run.referee.tally
    assert tally.keys() >= {"parts", "victims", "released", "holds", "refusals", "restarts"}
