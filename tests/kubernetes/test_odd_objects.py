"""Objects that the API server accepts and Lahar's admission would not. None may stop a service."""

import pytest

from lahar.kube.paths import collection_path
from tests.kubernetes.lax_crds import lax_crd
from tests.support.objects import command, job, manifest, node, pod, pod_group, queue
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def scheduling_goes_on(site):
    site.create(node("a"))
    yield
    site.create(pod("witness"))
    eventually(lambda: "witness" in site.placements())


def test_a_node_with_a_dangling_image_takes_pods(site):
    site.patch("Node", "a", {"status": {"images": [{"sizeBytes": 1}]}}, "/status")
    assert site.status("Node", "a")["images"][0]["names"] is None


@pytest.mark.parametrize("annotation", ["k8s.io/group-name", "volcano.sh/queue-name"])
def test_a_tab_in_an_annotation_is_only_text(site, annotation):
    site.create(pod("odd", annotations={f"scheduling.{annotation}": "a\tb"}, nodeName="a"))
    eventually(lambda: site.status("Pod", "odd")["phase"] == "Running")
    site.remove("Pod", "odd")


def test_a_request_of_very_many_digits_fits_nowhere(site):
    site.create(pod("huge", memory="1" * 130))
    eventually(lambda: site.why_unscheduled("huge")["reason"] == "Unschedulable")


def test_a_queue_with_a_negative_capability_takes_no_work(site):
    team = f"{site.namespace}-queue"
    site.create(queue(team, capability={"cpu": "-1"}), pod_group("g", 1, team), pod("member", "g"))
    eventually(lambda: "[cpu]: must not be negative" in site.why_unscheduled("member")["message"])


def test_empty_objects_and_wrong_commands_do_nothing(site):
    kinds = ("CronJob", "JobFlow", "JobTemplate", "Command")
    site.create(*(manifest(kind, "bare") for kind in kinds))
    (stored,) = site.create(job("spared"))
    foreign = command("AbortJob", stored | {"apiVersion": "batch/v1"}, "foreign")
    site.create(foreign, command("Abort", stored, "misspelt"))

    (told,) = eventually(lambda: site.events("spared", "CommandIgnored"))
    assert "the nearest valid one is 'AbortJob'" in told["message"]
    eventually(lambda: site.job_state("spared").get("phase") == "Running")
    assert site.get("Command", "foreign")


def test_a_finished_job_with_a_scanty_status_still_expires(site):
    site.create(job("old", ttlSecondsAfterFinished=2))
    eventually(lambda: site.job_state("old").get("phase") == "Running")
    state = {"phase": "Completed", "lastTransitionTime": None}
    site.patch("Job", "old", {"status": {"state": state, "taskStatusCount": {"x": {}}}}, "/status")
    eventually(lambda: not site.get("Job", "old"))


def test_a_pod_that_started_in_the_year_0_is_read(site):
    site.create(pod("ancient", nodeName="a"))
    eventually(lambda: site.status("Pod", "ancient")["phase"] == "Running")
    site.patch("Pod", "ancient", {"status": {"startTime": "0000-01-01T00:00:00Z"}}, "/status")


@pytest.fixture
def lax_pod_groups(site):
    with lax_crd(site.plane, pod_group("any", "x", namespace=site.namespace)):
        yield


def test_an_unreadable_queue_keeps_no_other_from_being_applied(site, admin):
    odd = queue(f"{site.namespace}-odd") | {"spec": "none"}
    with lax_crd(site.plane, odd):
        site.plane.request("POST", collection_path("Queue"), odd)
        try:
            (result,) = admin.client.apply(queue(f"{site.namespace}-sound"), dry_run=True)
        finally:
            site.plane.kubectl("delete", "queue", odd["metadata"]["name"])
    assert result.name == f"{site.namespace}-sound"


def test_an_unreadable_object_is_set_aside_and_named_until_it_is_corrected(
    site, shared_lahar, lax_pod_groups
):
    def invalid():
        return shared_lahar.metric("kube-sync", 'lahar_invalid_objects{kind="PodGroup"}')

    group = pod_group("odd", "all", minResources=["cpu"]) | {"status": {"conditions": 7}}
    site.create(group, pod("member", "odd"), job("healthy"))

    eventually(lambda: site.job_state("healthy").get("phase") == "Running")
    assert "spec.minMember: must be a whole number" in site.why_unscheduled("member")["message"]
    (event,) = eventually(lambda: site.events("odd", "Invalid"))
    assert event["type"] == "Warning"
    assert "spec.minResources: must be a mapping, not a list" in event["message"]
    assert invalid() == 1

    site.patch("PodGroup", "odd", {"spec": {"minMember": 1, "minResources": None}})
    eventually(lambda: "member" in site.placements())
    assert invalid() == 0
    assert len(site.events("odd", "Invalid")) == 1
