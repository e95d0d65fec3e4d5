"""The plugin resourcequota."""

import pytest

from lahar.api.changes import SetStatus
from lahar.api.objects import key_of, version_of
from lahar.api.quotas import pod_usage
from lahar.scheduling.waits import Reason
from tests.support.objects import (
    job,
    manifest,
    node,
    pod,
    pod_group,
    pod_spec,
    resource_quota,
    task,
)
from tests.support.scenario import Scenario, bare_gang, default_but, elastic, gang, only, plugin

CONFIG = default_but(plugin("resourcequota"))
HIGH = manifest("PriorityClass", "high", value=100)


def under(hard, *objects, **spec):
    quota = resource_quota("team", hard, **spec)
    return Scenario(node("a", cpu=64, gpus=8), HIGH, quota, *objects, config=CONFIG)


def limited(**limits):
    return {"container": {"resources": {"requests": {"cpu": "1"}, "limits": limits}}}


def podless(name, cpu, **spec):
    return pod_group(name, 2, minResources={"cpu": str(cpu)}, **spec)


def phase(cluster, name):
    return cluster.group(name)["status"]["phase"]


def enforce(cluster):
    """Give the quota a status, as it has on Kubernetes."""
    quota = cluster.get("ResourceQuota", "team")
    cluster.write(SetStatus("ResourceQuota", key_of(quota), quota["spec"], version_of(quota)))


@pytest.mark.parametrize(
    ("hard", "fields"),
    [
        ({"cpu": 3}, {}),
        ({"requests.cpu": "3500m", "cpu": 100}, {}),
        ({"requests.memory": "3Gi"}, {"memory": "1Gi"}),
        ({"requests.nvidia.com/gpu": 3}, {"gpus": 1}),
        ({"limits.cpu": 7}, limited(cpu="2")),
        ({"pods": 3}, {}),
        ({"count/pods": 3}, {}),
    ],
)
def test_of_two_jobs_that_arrive_together_one_gets_no_pods(hard, fields):
    cluster = under(hard, gang("first", 2, **fields), gang("second", 2, **fields))
    assert (cluster.placed(), cluster.pods("second")) == ({"first": 2}, [])
    assert cluster.why("second").reason == Reason.NAMESPACE_QUOTA
    cluster.delete("Job", "first")
    assert cluster.placed() == {"second": 2}


def test_the_reason_has_the_amounts_asked_used_and_allowed():
    cluster = under({"requests.cpu": 4}, gang("first", 3))
    cluster.apply(gang("second", 2))
    told = "needs requests.cpu 2, and the ResourceQuota default/team allows 4, of which 3 is used"
    assert told in cluster.conditions("second")["Unschedulable"]["message"]
    assert cluster.why("second").remedy.startswith("raise the quota's requests.cpu to 5, or wait")


def test_a_job_starts_when_the_quota_grows_or_goes():
    cluster = under({"cpu": 1}, gang("small", 2), gang("large", 8))
    cluster.apply(resource_quota("team", {"cpu": 2}))
    assert cluster.placed() == {"small": 2}
    cluster.delete("ResourceQuota", "team")
    assert cluster.placed() == {"small": 2, "large": 8}


def test_a_pod_that_has_ended_counts_only_as_an_object():
    jobs = gang("first", 2, run_for="1m"), gang("second", 2)
    by_pods, by_objects = under({"pods": 2}, *jobs), under({"count/pods": 2}, *jobs)
    by_pods.advance(61)
    by_objects.advance(61)
    by_objects.restart_scheduler()
    assert (by_pods.placed(), by_objects.placed()) == ({"second": 2}, {})


def test_every_pod_of_the_namespace_counts_and_no_other():
    others = pod("foreign", schedulerName="other"), pod("far", namespace="far", cpu=8)
    cluster = under({"cpu": 3}, *others, gang("fits", 2), gang("waits", 1))
    cluster.apply(job("elsewhere", task(replicas=9), namespace="far"))
    assert cluster.placed() == {"far": 1, "fits": 2, "elsewhere": 9}


def test_only_the_minimum_must_fit():
    assert under({"cpu": 1}, elastic("wide", 3)).placed() == {"wide": 3}


def test_a_job_larger_than_the_quota_keeps_nothing_from_others():
    cluster = under({"cpu": 4}, gang("huge", 5), gang("fits", 4))
    assert cluster.placed() == {"fits": 4}
    assert cluster.why("huge").stalled
    assert cluster.why("huge").remedy.endswith("make the job smaller")


def test_a_job_that_another_gatekeeper_keeps_back_is_promised_nothing():
    config = only(*(plugin(name) for name in ("gang", "resourcequota", "overcommit")))
    full = node("a", cpu=4, gpus=1), gang("runs", 4), gang("waits", 4)
    cluster = Scenario(*full, resource_quota("team", {"pods": 12}), config=config)
    cluster.apply(gang("kept-back", 4), gang("gpu", 1, cpu=None, gpus=1))
    assert cluster.pods("kept-back") == []
    assert cluster.placed() == {"runs": 4, "gpu": 1}


@pytest.mark.parametrize("key", ["cpu", "requests.cpu", "limits.cpu", "pods", "count/pods"])
def test_a_pod_groups_own_keys_are_read(key):
    groups = (pod_group(name, 1, minResources={key: "3"}) for name in ("first", "second"))
    cluster = under({key: 5}, *groups)
    assert (phase(cluster, "first"), phase(cluster, "second")) == ("Inqueue", "Pending")
    assert "3 is kept for pods that are being created" in cluster.why("second").message


def test_quota_is_kept_for_pods_while_they_keep_coming_and_no_longer():
    cluster = under({"cpu": 4}, pod_group("slow", 3, minResources={"cpu": "3"}))
    cluster.apply(gang("next", 2))
    cluster.advance(25)
    cluster.apply(pod("slow-0", "slow"))
    cluster.advance(25)
    assert "1 is used and 2 is kept" in cluster.why("next").message
    cluster.advance(6)
    assert cluster.placed() == {"next": 2}


def test_a_new_scheduler_keeps_quota_for_what_the_last_one_enqueued():
    cluster = under({"cpu": 3}, podless("dud", 2), podless("next", 2))
    cluster.restart_scheduler()
    assert phase(cluster, "next") == "Pending"
    cluster.advance(31)
    assert phase(cluster, "next") == "Inqueue"


def test_standalone_gangs_whose_pods_exist_take_turns():
    cluster = under({"cpu": 3}, *bare_gang("first", 3), *bare_gang("second", 3))
    assert cluster.placed() == {"first": 3}
    for index in range(3):
        cluster.delete("Pod", f"first-{index}")
    assert cluster.placed() == {"second": 3}


def test_pods_that_an_api_server_let_in_are_not_asked_for_again():
    cluster = under({"cpu": 4}, podless("promised", 2))
    enforce(cluster)
    cluster.apply(podless("late", 4), pod("late-0", "late", cpu=2), pod("late-1", "late", cpu=2))
    assert cluster.placed() == {"late": 2}


def test_pods_that_an_api_server_let_in_count_before_their_gang_is_enqueued():
    cluster = under({"cpu": 4})
    enforce(cluster)
    cluster.apply(pod("early", "no-group-yet", cpu=3), gang("next", 2))
    assert cluster.why("next").reason == Reason.NAMESPACE_QUOTA


def test_a_pod_that_is_stuck_terminating_stops_counting():
    stuck = pod("stuck", cpu=2, terminationGracePeriodSeconds=10)
    machine = node("real", labels={"lahar/local": "true"})  # No kubelet ends its pods here.
    cluster = Scenario(machine, resource_quota("team", {"cpu": 2}), stuck, config=CONFIG)
    cluster.apply(gang("next", 2))
    cluster.write(cluster.deletion("Pod", "stuck"))
    cluster.advance(19)
    assert cluster.placed() == {}
    cluster.advance(2)
    assert (cluster.placed(), len(cluster.pods("stuck"))) == ({"next": 2}, 1)


def by_class(operator, *values):
    requirement = {"scopeName": "PriorityClass", "operator": operator, "values": list(values)}
    return {"scopeSelector": {"matchExpressions": [requirement]}}


_ABROAD = {"topologyKey": "zone", "labelSelector": {}, "namespaces": ["far"]}
_AVOIDS = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_ABROAD]}}


@pytest.mark.parametrize(
    ("scope", "covered", "free"),
    [
        (by_class("In", "high"), {"priorityClassName": "high"}, {}),
        (by_class("NotIn", "high"), {}, {"priorityClassName": "high"}),
        ({"scopes": ["PriorityClass"]}, {"priorityClassName": "high"}, {}),
        ({"scopes": ["BestEffort"]}, {"cpu": None}, {}),
        ({"scopes": ["NotBestEffort"]}, {}, {"cpu": None}),
        ({"scopes": ["Terminating"]}, {"activeDeadlineSeconds": 600}, {}),
        ({"scopes": ["NotTerminating"]}, {}, {"activeDeadlineSeconds": 600}),
        ({"scopes": ["CrossNamespacePodAffinity"]}, {"affinity": _AVOIDS}, {}),
    ],
)
def test_a_scoped_quota_counts_and_blocks_only_what_it_covers(scope, covered, free):
    cluster = under({"pods": 1}, gang("free", 2, **free), **scope)
    cluster.apply(gang("first", **covered))
    cluster.apply(gang("second", **covered), *bare_gang("bare", 2, **free))
    assert cluster.placed() == {"free": 2, "first": 1, "bare": 2}


def test_a_scoped_quota_blocks_a_gang_without_pods_only_if_it_is_known_to_cover_it():
    groups = podless("urgent", 2, priorityClassName="high"), podless("unknown", 2)
    cluster = under({"cpu": 1}, *groups, **by_class("NotIn", "low"))
    assert (phase(cluster, "urgent"), phase(cluster, "unknown")) == ("Pending", "Inqueue")


def test_limits_add_up_as_kubernetes_adds_them():
    def container(cpu, **fields):
        return {"name": "c", "resources": {"limits": {"cpu": cpu}}, **fields}

    init = [container("1", restartPolicy="Always"), container("4")]
    overhead = {"cpu": "100m", "memory": "1Mi"}
    usage = pod_usage(pod_spec(**limited(cpu="2"), initContainers=init, overhead=overhead))
    assert (usage["limits.cpu"], "limits.memory" in usage) == (5100, False)
