from tests.explaining.asking import explain, names_in_the_way, ranked
from tests.support.objects import disruption_budget, node, queue
from tests.support.scenario import EVICTING, Scenario, default_but, gang, plugin

BY_DESERVED = default_but(
    plugin("capacity"), plugin("pdb"), without=["proportion"], actions=EVICTING
)


def full_of(work, *others):
    return Scenario(node("a", 4), *others, work, config=BY_DESERVED)


def reasons(cluster):
    return {each.action: each.reason for each in explain(cluster, "train").no_eviction}


def test_a_config_that_never_evicts_has_nothing_to_say_of_it():
    cluster = Scenario(node("a", 4), gang("running", 4))
    cluster.apply(gang("train"))
    assert reasons(cluster) == {}


def test_it_outranks_nothing_and_is_owed_nothing():
    cluster = full_of(gang("running", 4))
    cluster.apply(gang("train"))
    assert reasons(cluster) == {"preempt": "NoLowerPriority", "reclaim": "NotOwed"}


def test_it_is_owed_but_nobody_has_borrowed():
    queues = queue("ours", deserved={"cpu": "4"}), queue("theirs", deserved={"cpu": "4"})
    cluster = full_of(gang("running", 4, "theirs"), *queues)
    cluster.apply(gang("train", queue="ours"))
    assert reasons(cluster)["reclaim"] == "NothingBorrowed"


def test_the_borrower_is_not_preemptable():
    borrower = gang("running", 4)
    borrower["metadata"]["annotations"] = {"volcano.sh/preemptable": "false"}
    cluster = full_of(borrower, queue("ours", deserved={"cpu": "4"}))
    cluster.apply(gang("train", queue="ours"))
    _, reclaim = explain(cluster, "train").no_eviction
    assert reclaim.reason == "Protected"
    assert reclaim.message.endswith("4 may not be evicted (not preemptable)")


def test_a_budget_protects_the_victims_and_is_not_named():
    cluster = full_of(gang("running", 4), disruption_budget("secret", minAvailable=4))
    cluster.apply(*ranked(gang("train"), 9))
    preempt, _ = explain(cluster, "train").no_eviction
    assert preempt.reason == "Protected" and preempt.message.endswith("(a disruption budget)")


def test_its_own_preemption_policy_forbids_it():
    cluster = full_of(gang("running", 4))
    cluster.apply(*ranked(gang("train"), 9, preemptionPolicy="Never"))
    assert set(reasons(cluster).values()) == {"PreemptionPolicy"}


def test_the_victims_that_it_could_have_are_too_few():
    cluster = full_of(gang("low"), *ranked(gang("high", 3), 99))
    cluster.apply(*ranked(gang("train", 2), 9))
    assert reasons(cluster)["preempt"] == "NotEnough"


def test_a_claimant_waits_for_its_victims():
    slow = gang("running", 2, cpu=2, terminationGracePeriodSeconds=60)
    cluster = full_of(slow)
    cluster.apply(*ranked(gang("train", cpu=4), 9))
    why = explain(cluster, "train")
    assert (why.reason, why.hold.state, why.hold.victims) == ("AwaitingEvictions", "Claimed", 2)
    assert names_in_the_way(why) == [("running", "Leaving")]
    assert not why.no_eviction and not why.suggestions
