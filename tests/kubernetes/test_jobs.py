"""Volcano Jobs, applied with kubectl."""

import pytest

from tests.support.objects import job, manifest, node, queue, task
from tests.support.waiting import eventually


def test_a_gang_runs_to_its_end_and_its_pods_go_with_the_job(site):
    train = job("train", task("w", 4, gpus=4, run_for="1s"))
    site.apply(node("a", gpus=8), node("b", gpus=8), train)
    site.kubectl("wait", "vcjob/train", "--for=jsonpath={.status.state.phase}=Completed")
    assert sorted(site.placements().values()) == ["a", "a", "b", "b"]
    status = site.status("Job", "train")
    assert status["succeeded"] == 4
    assert [each["status"] for each in status["conditions"]] == ["Pending", "Running", "Completed"]
    eventually(lambda: not site.list("PodGroup"))

    site.kubectl("delete", "vcjob", "train")
    eventually(lambda: not site.list("Pod"))


def test_statuses_and_events_are_as_volcano_writes_them(site):
    team = f"{site.namespace}-queue"
    site.apply(node("a"), queue(team), job("train", task("w", 2, cpu=3), queue=team))
    eventually(
        lambda: (
            [each["status"].get("running") for each in site.list("PodGroup") if "status" in each]
            == [2]
        )
    )
    (group,) = site.list("PodGroup")
    assert group["status"]["phase"] == "Running"
    assert [(c["type"], c["status"]) for c in group["status"]["conditions"]] == [
        ("Scheduled", "True")
    ]
    eventually(
        lambda: (
            site.status("Queue", team) == {"state": "Open", "allocated": {"cpu": "6", "pods": "2"}}
        )
    )
    (event,) = eventually(lambda: site.events("train-w-0", "Scheduled"))
    assert event["message"] == f"Successfully assigned {site.namespace}/train-w-0 to a"
    assert event["source"] == {"component": "volcano"}
    assert eventually(lambda: site.events(group["metadata"]["name"], "Scheduled"))


def test_a_gang_larger_than_the_cluster_calls_for_nodes_and_starts_when_they_come(site):
    site.apply(node("a", gpus=8), job("train", task("w", 2, gpus=8)))
    for name in ("train-w-0", "train-w-1"):
        condition = site.why_unscheduled(name)
        assert condition["reason"] == "Unschedulable"
        assert "nvidia.com/gpu" in condition["message"]
    assert site.placements() == {}
    assert len(eventually(lambda: site.events("train-w-0", "FailedScheduling"))) == 1

    site.apply(node("b", gpus=8))
    eventually(lambda: site.job_state("train").get("phase") == "Running")


def test_pods_that_wait_only_for_quota_do_not_call_for_nodes(site):
    team = f"{site.namespace}-queue"
    elastic = job("train", task("w", 5, minimum=2), queue=team)
    site.apply(node("a"), queue(team, capability={"cpu": "2"}), elastic)
    placed = eventually(lambda: len(found := site.placements()) == 2 and found)
    for name in {f"train-w-{index}" for index in range(5)} - placed.keys():
        condition = site.why_unscheduled(name)
        assert condition["reason"] == "QueueLimit"
        assert team in condition["message"]
        assert "nominatedNodeName" not in site.status("Pod", name)
    (group,) = site.list("PodGroup")
    assert len(eventually(lambda: site.events(group["metadata"]["name"], "Unschedulable"))) == 1


def test_a_job_scales_both_ways_without_losing_a_member(site):
    def sized(replicas):
        return job(
            "train", task("w", replicas, terminationGracePeriodSeconds=0), plugins={"svc": []}
        )

    site.apply(node("a"), sized(2))
    eventually(lambda: len(site.placements()) == 2)
    first = site.get("Pod", "train-w-0")["metadata"]["uid"]
    for replicas in (4, 1):
        site.apply(sized(replicas))
        eventually(lambda: len(site.placements()) == len(site.list("Pod")) == replicas)  # noqa: B023
        assert site.list("PodGroup")[0]["spec"]["minMember"] == replicas
        assert site.get("ConfigMap", "train-svc")["data"]["VC_W_NUM"] == str(replicas)
    assert site.get("Pod", "train-w-0")["metadata"]["uid"] == first


@pytest.mark.parametrize(
    "arguments", [[], ["--disable-network-policy", "--publish-not-ready-addresses=true"]]
)
def test_the_svc_plugin_gives_a_job_its_service_until_it_ends(site, arguments):
    site.apply(job("train", task(run_for="0s"), plugins={"svc": arguments}))
    eventually(lambda: site.list("Pod"))
    spec = site.get("Service", "train")["spec"]
    assert spec["clusterIP"] == "None"
    assert spec["selector"].items() <= site.list("Pod")[0]["metadata"]["labels"].items()
    assert spec.get("publishNotReadyAddresses", False) == bool(arguments)
    assert len(site.list("NetworkPolicy")) == (not arguments)

    site.apply(node("a"))
    eventually(lambda: not site.list("Service") and not site.list("NetworkPolicy"))
    assert site.job_state("train")["phase"] == "Completed"


def test_a_job_whose_pods_are_refused_says_why_and_starts_once_they_are_not(site):
    quota = manifest("ConfigMap", "none", spec={"hard": {"pods": "0"}}) | {"kind": "ResourceQuota"}
    site.apply(node("a"), quota)
    site.kubectl("wait", "quota/none", "--for=jsonpath={.status.hard.pods}=0")
    site.apply(job("train"))
    eventually(lambda: site.job_state("train").get("reason") == "FailedCreate")
    assert "exceeded quota: none" in site.job_state("train")["message"]
    assert eventually(lambda: site.events("train", "FailedCreate"))

    site.kubectl("delete", "quota", "none")
    eventually(lambda: site.job_state("train").keys() == {"phase", "lastTransitionTime"})
    eventually(lambda: site.job_state("train")["phase"] == "Running")


def test_an_invalid_job_that_no_webhook_stopped_says_what_is_wrong(site):
    site.apply(node("a"), job("train", task("w", 2), minAvailable=3), job("other"))
    eventually(lambda: site.job_state("train").get("reason") == "Invalid")
    assert "spec.minAvailable" in site.job_state("train")["message"]
    eventually(lambda: site.placements() == {"other-w-0": "a"})

    site.apply(job("train", task("w", 2), minAvailable=2))
    eventually(lambda: site.job_state("train").get("phase") == "Running")
    assert "reason" not in site.job_state("train")


def test_a_pod_with_a_dra_claim_waits_with_that_reason(site):
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    site.apply(node("a"), job("train", task(resourceClaims=claims)))
    eventually(lambda: site.job_state("train").get("reason") == "NotSupported")
    assert "resourceClaims" in site.job_state("train")["message"]
