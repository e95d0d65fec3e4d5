"""The plugin pdb."""

import pytest

from lahar.api.changes import SetStatus
from lahar.api.objects import key_of, version_of, with_condition
from lahar.api.pods import is_terminating
from tests.support.objects import disruption_budget, job, manifest, node, pod, queue, task
from tests.support.scenario import EVICTING, Scenario, default_but, elastic, gang, plugin

CONFIG = default_but(plugin("pdb"), actions=EVICTING)
HIGH = manifest("PriorityClass", "high", value=100)
WEB = {"app": "web"}


def serving(*objects, size=4):
    """A full node, whose pods are those of the elastic job `web`."""
    web = elastic("web", size, labels=WEB)
    return Scenario(node("a", cpu=size), HIGH, web, *objects, config=CONFIG)


def urgent(name, size=1):
    return job(name, task(replicas=size), priorityClassName="high")


def claim(cluster, name, size=1):
    """Whether so many urgent pods get their room."""
    cluster.apply(urgent(name, size))
    cluster.advance(40)
    return name in cluster.placed()


def set_status(cluster, kind, name, status):
    obj = cluster.get(kind, name)
    cluster.write(SetStatus(kind, key_of(obj), status, version_of(obj)))


def report(cluster, allowed, desired, generation=1, **more):
    """As the disruption controller would."""
    status = {"observedGeneration": generation, "disruptionsAllowed": allowed}
    set_status(cluster, "PodDisruptionBudget", "b", status | {"desiredHealthy": desired} | more)


def make_unready(cluster, name):
    status = cluster.get("Pod", name)["status"]
    set_status(cluster, "Pod", name, with_condition(status, {"type": "Ready", "status": "False"}))


def leaving(cluster):
    return [each["metadata"]["name"] for each in cluster.pods() if is_terminating(each)]


@pytest.mark.parametrize(
    ("bound", "allowed"),
    [
        ({"minAvailable": 3}, 2),
        ({"minAvailable": "70%"}, 1),
        ({"maxUnavailable": 1}, 1),
        ({"maxUnavailable": "30%"}, 2),
    ],
)
def test_a_claimant_gets_what_the_budget_allows_and_no_more(bound, allowed):
    cluster = serving(disruption_budget("b", labels=WEB, **bound), size=5)
    assert not claim(cluster, "greedy", allowed + 1)
    assert cluster.placed() == {"web": 5}
    cluster.delete("Job", "greedy")
    assert claim(cluster, "modest", allowed)
    assert not claim(cluster, "later")


def test_claimants_that_come_together_share_one_allowance():
    cluster = serving(disruption_budget("b", maxUnavailable=1, labels=WEB))
    cluster.apply(urgent("first"), urgent("second"))
    assert len(leaving(cluster)) == 1
    cluster.advance(120)
    assert cluster.placed() == {"web": 3, "first": 1}


def test_reclaim_respects_a_budget_too():
    budget = disruption_budget("b", minAvailable=3, labels=WEB)
    cluster = serving(queue("other"), budget)
    cluster.apply(elastic("rival", 4, queue="other"))
    cluster.advance(120)
    assert cluster.placed() == {"web": 3, "rival": 1}


def test_a_gang_that_can_only_go_whole_needs_an_allowance_for_all_of_it():
    budget = disruption_budget("b", maxUnavailable=1, labels=WEB)
    cluster = Scenario(node("a", cpu=2), HIGH, gang("web", 2, labels=WEB), budget, config=CONFIG)
    assert not claim(cluster, "urgent")


def test_every_budget_that_selects_a_pod_applies():
    loose = disruption_budget("loose", maxUnavailable=3, labels=WEB)
    assert not claim(serving(loose, disruption_budget("tight", minAvailable=4)), "urgent")


@pytest.mark.parametrize(
    ("budget", "protects"),
    [
        (disruption_budget("b", minAvailable=1), True),
        (manifest("PodDisruptionBudget", "b", spec={"minAvailable": 1}), False),
        (disruption_budget("b", labels=WEB, minAvailable=1), False),
        (disruption_budget("b", namespace="far", minAvailable=1), False),
    ],
    ids=["empty selector", "no selector", "other labels", "other namespace"],
)
def test_which_budgets_protect_a_pod_with_no_labels(budget, protects):
    cluster = Scenario(node("a", cpu=1), HIGH, pod("plain"), config=CONFIG)
    cluster.apply(budget)
    assert claim(cluster, "urgent") != protects


def test_pods_that_nothing_replaces_are_not_taken_one_after_another():
    pods = (pod(f"web-{index}", labels=WEB) for index in range(3))
    budget = disruption_budget("b", maxUnavailable=1, labels=WEB)
    cluster = Scenario(node("a", cpu=3), HIGH, budget, *pods, config=CONFIG)
    assert (claim(cluster, "first"), claim(cluster, "second")) == (True, False)


@pytest.mark.parametrize("how", ["edited", "deleted", "relabelled", "outgrown"])
def test_a_claimant_searches_again_when_the_budget_loosens(how):
    budget = disruption_budget("b", minAvailable=1, labels=WEB)
    cluster = Scenario(node("a", cpu=1), HIGH, budget, pod("web", labels=WEB), config=CONFIG)
    assert not claim(cluster, "urgent")
    if how == "edited":
        cluster.apply(disruption_budget("b", minAvailable=0, labels=WEB))
    elif how == "deleted":
        cluster.delete("PodDisruptionBudget", "b")
    elif how == "relabelled":
        cluster.apply(pod("web", labels={"app": "old"}))
    else:
        cluster.apply(pod("spare", cpu=None, labels=WEB))
    assert leaving(cluster) == ["web"]


def test_a_status_decides_once_it_is_current():
    cluster = serving(disruption_budget("b", maxUnavailable=2, labels=WEB))
    report(cluster, allowed=0, desired=2)
    assert not claim(cluster, "urgent")
    report(cluster, allowed=2, desired=2, generation=0)
    assert leaving(cluster) == []
    report(cluster, allowed=2, desired=2)
    assert len(leaving(cluster)) == 1


def test_a_status_that_lags_is_not_spent_twice_though_the_victim_is_gone():
    cluster = serving(disruption_budget("b", minAvailable=3, labels=WEB))
    report(cluster, allowed=1, desired=3)
    assert claim(cluster, "first")
    assert leaving(cluster) == []
    cluster.restart_scheduler()
    assert not claim(cluster, "second")


def test_a_status_that_has_counted_a_victim_is_not_charged_for_it_again():
    cluster = serving(disruption_budget("b", minAvailable=2, labels=WEB))
    report(cluster, allowed=2, desired=2)
    cluster.apply(urgent("first"))
    report(cluster, allowed=1, desired=2)
    cluster.apply(urgent("second"))
    assert len(leaving(cluster)) == 2


def test_a_status_that_has_yet_to_count_new_pods_or_a_victim_is_not_spent_twice():
    cluster = serving(disruption_budget("b", maxUnavailable=1, labels=WEB))
    report(cluster, allowed=1, desired=1)
    cluster.apply(urgent("first"), urgent("second"))
    assert len(leaving(cluster)) == 1


def test_a_pod_that_is_not_ready_uses_up_the_allowance_and_goes_first():
    cluster = serving(disruption_budget("b", minAvailable=3, labels=WEB))
    make_unready(cluster, "web-w-1")
    cluster.apply(urgent("urgent"))
    assert leaving(cluster) == ["web-w-1"]


@pytest.mark.parametrize(("policy", "goes"), [("IfHealthyBudget", False), ("AlwaysAllow", True)])
def test_the_policy_decides_for_an_unready_pod_of_a_broken_budget(policy, goes):
    cluster = serving(disruption_budget("b", minAvailable=4, unhealthyPodEvictionPolicy=policy))
    make_unready(cluster, "web-w-1")
    assert claim(cluster, "urgent") == goes
