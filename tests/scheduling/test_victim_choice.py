"""Choices of victims that the random runs have shown to be easy to get wrong."""

from lahar.api.names import HOSTNAME, RUNNING_ESTIMATE
from tests.support.objects import host_port, manifest, node, pod
from tests.support.scenario import EVICTING, Scenario, default_but, elastic, gang

HIGH = manifest("PriorityClass", "high", value=9)


def test_spare_pods_go_before_a_whole_gang_that_has_the_claimants_port():
    cluster = Scenario(
        *(HIGH, node("a", cpu=16), node("b", cpu=2)),
        gang("server", nodeSelector={HOSTNAME: "a"}, container=host_port(80)),
        elastic("workers", 2, nodeSelector={HOSTNAME: "b"}),
        config=default_but(actions=EVICTING),
    )
    cluster.apply(pod("urgent", priorityClassName="high", container=host_port(80)))
    cluster.advance(60)
    assert cluster.placed() == {"server": 1, "workers": 1, "urgent": 1}


def test_a_gang_that_started_in_its_own_turn_is_not_evicted_for_outrunning_its_estimate():
    cluster = Scenario(
        node("a", cpu=2),
        gang("first", cpu=2, run_for="10m"),
        config=default_but(without=["proportion"], actions=EVICTING, hold={"per-queue": 3}),
    )
    for name in "xyz":
        endless = gang(name, cpu=2)
        endless["metadata"]["annotations"] = {RUNNING_ESTIMATE: "10m"}
        cluster.apply(endless)
    cluster.advance(400)
    assert len(cluster.names("Hold")) == 3
    cluster.advance(4 * 3600)
    assert (cluster.placed(), cluster.checker.evictions) == ({"x": 1}, 0)


def test_a_gang_that_was_lent_held_room_is_evicted_for_outrunning_its_estimate():
    def estimated(work, estimate):
        work["metadata"]["annotations"] = {RUNNING_ESTIMATE: estimate}
        return work

    quick = {"terminationGracePeriodSeconds": 0}
    first = estimated(gang("first", run_for="10m"), "10m")
    cluster = Scenario(node("a", cpu=2), first, config=default_but(actions=EVICTING))
    cluster.apply(estimated(gang("whole", cpu=2, run_for="1m"), "1m"))
    cluster.advance(360)
    cluster.apply(estimated(gang("endless", **quick), "1m"))
    cluster.advance(240)
    assert (cluster.placed(), cluster.checker.evictions) == ({"whole": 1}, 1)
