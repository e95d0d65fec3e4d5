"""Volume claims, bound by the real volume controller. The tests play the provisioner."""

import pytest

from lahar.api.objects import annotations_of, condition_of
from lahar.api.volumes import SELECTED_NODE
from lahar.kube.paths import collection_path
from tests.support.objects import job, node, pod, pod_group, task
from tests.support.volumes import (
    DRIVER,
    HOSTNAME,
    ZONE,
    claim,
    csi_node,
    ephemeral,
    storage_class,
    using,
    volume,
)
from tests.support.waiting import eventually

CLAIM = "PersistentVolumeClaim"


@pytest.fixture
def disks(site):
    """The name of this test's own class, with which its volumes' names start too."""
    yield site.namespace
    for kind in ("PersistentVolume", "StorageClass", "CSINode"):
        site.plane.request("DELETE", collection_path(kind))


def selected_node(site, name):
    return eventually(lambda: annotations_of(site.get(CLAIM, name) or {}).get(SELECTED_NODE))


def provision(site, name, on=None):
    """Make the volume of a claim, once it has a node. By default it reaches that node alone."""
    on, wanted = on or (HOSTNAME, selected_node(site, name)), site.get(CLAIM, name)
    reference = {"namespace": site.namespace, "name": name, "uid": wanted["metadata"]["uid"]}
    class_name, (mode,) = wanted["spec"]["storageClassName"], wanted["spec"]["accessModes"]
    site.create(volume(f"{class_name}-{name}", class_name, mode=mode, on=on, claimRef=reference))


def why_group_waits(site, name, reason):
    """The PodGroup's message, once it has that reason. It must not be called Running meanwhile."""

    def message():
        status = site.status("PodGroup", name)
        assert status.get("phase") != "Running"
        condition = condition_of(status, "Unschedulable") or {}
        return condition.get("reason") == reason and condition["message"]

    return eventually(message)


def members(name, *claims, **spec):
    """A gang with a pod for each claim, and one more that has none."""
    pods = [pod(f"{name}-{each}", name, volumes=using(each), **spec) for each in claims]
    return [pod_group(name, len(claims) + 1), pod(f"{name}-plain", name, **spec), *pods]


def test_a_job_waits_for_its_claim_and_runs_in_the_zone_of_its_volume(site, disks):
    zones = [node(name, labels={ZONE: name}) for name in ("east", "west")]
    site.apply(*zones, job("train", task(volumes=using("data"))))
    condition = site.why_unscheduled("train-w-0")
    assert condition["reason"] == "VolumeNotReady"
    assert f"{site.namespace}/data does not exist" in condition["message"]

    site.create(volume(disks, disks, labels={ZONE: "west"}), claim("data", disks))
    eventually(lambda: site.job_state("train").get("phase") == "Running")
    assert site.placements() == {"train-w-0": "west"}


def test_a_gang_is_bound_only_once_all_of_its_volumes_are_made_and_holds_up_no_other(site, disks):
    site.create(node("a"), node("b"), storage_class(disks), claim("x", disks), claim("y", disks))
    site.create(*members("train", "x", "y", cpu=3))
    provision(site, "x")
    eventually(lambda: f"{site.namespace}/y " in why_group_waits(site, "train", "BindingVolumes"))
    site.create(pod_group("other", 1), pod("other", "other"))
    assert eventually(site.placements).keys() == {"other"}

    provision(site, "y")
    placed = eventually(lambda: len(found := site.placements("train")) == 3 and found)
    assert [placed["train-x"], placed["train-y"]] == [selected_node(site, name) for name in "xy"]
    eventually(lambda: site.status("PodGroup", "train")["phase"] == "Running")


def test_gangs_share_out_local_volumes_and_the_one_too_many_waits_for_another(site, disks):
    def local(name, on, size="1Gi"):
        return volume(f"{disks}-{name}", disks, size, on=(HOSTNAME, on))

    site.create(*map(node, "abc"), storage_class(disks, provisioner=None))
    site.create(local("1", "b"), local("2", "b", "2Gi"), local("3", "c"))
    site.create(*(claim(name, disks) for name in "wxyz"), *members("one", "w", "x"))
    eventually(lambda: site.placements("one"))
    site.create(*members("two", "y", "z"))
    why = why_group_waits(site, "two", "DoesNotFitCluster")
    assert "3 nodes: no free volume with 1Gi" in why
    assert site.placements("two") == {}

    site.create(local("4", "a"))
    placed = eventually(lambda: len(found := site.placements()) == 6 and found)
    homes = {f"{disks}-{name}": home for name, home in zip("1234", "bbca", strict=True)}
    for name in ("one-w", "one-x", "two-y", "two-z"):
        assert homes.pop(site.get(CLAIM, name[-1])["spec"]["volumeName"]) == placed[name]


def test_ephemeral_volumes_are_made_within_the_nodes_attach_limits(site, disks):
    site.create(node("a"), node("b"), csi_node("a", 1), csi_node("b", 1), storage_class(disks))
    site.apply(job("train", task("w", 3, minimum=2, volumes=ephemeral("tmp", disks))))

    def selected():
        return [
            c["metadata"]["name"] for c in site.list(CLAIM) if SELECTED_NODE in annotations_of(c)
        ]

    for name in eventually(lambda: len(found := selected()) == 2 and found):
        provision(site, name)
    placed = eventually(lambda: len(found := site.placements()) == 2 and found)
    assert sorted(placed.values()) == ["a", "b"]
    (third,) = {f"train-w-{index}" for index in range(3)} - placed.keys()
    eventually(lambda: f"limit of {DRIVER} volumes" in site.why_unscheduled(third)["message"])


def test_a_shared_volume_that_reaches_less_far_than_hoped_moves_the_gang(site, disks):
    east = [node(name, labels={ZONE: "east"}) for name in "ab"]
    west = [node(name, labels={ZONE: "west"}) for name in "cd"]
    site.create(*east, storage_class(disks), claim("data", disks, mode="ReadWriteMany"))
    site.apply(job("train", task("w", 2, cpu=8, volumes=using("data"))))
    selected_node(site, "data")
    site.create(*west)
    provision(site, "data", on=(ZONE, "west"))
    eventually(lambda: len(site.placements()) == 2)
    assert sorted(site.placements().values()) == ["c", "d"]


def test_a_selection_that_is_given_back_is_told_and_made_again(site, disks):
    site.create(node("a"), storage_class(disks), claim("data", disks), *members("train", "data"))
    selected_node(site, "data")
    site.patch(CLAIM, "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    cause = f"could not make a volume for the claim {site.namespace}/data on the node a"
    eventually(lambda: cause in site.why_unscheduled("train-plain")["message"])
    assert site.placements() == {}
    provision(site, "data")
    eventually(lambda: len(site.placements()) == 2)


def test_the_rest_of_a_gang_is_not_bound_when_the_member_it_waited_for_is_deleted(site, disks):
    site.create(node("a"), storage_class(disks), claim("data", disks), *members("train", "data"))
    selected_node(site, "data")
    site.remove("Pod", "train-data")
    site.create(pod_group("next", 1), pod("next", "next", cpu=8))
    assert eventually(site.placements) == {"next": "a"}


def test_a_successor_binds_one_gang_and_gives_up_that_whose_volume_never_comes(
    site, disks, shared_lahar, request
):
    def restore_binder():
        shared_lahar.processes["binder"].terminate()
        shared_lahar.processes["binder"].wait()
        shared_lahar.start("binder")

    site.create(node("a", cpu=10), storage_class(disks), claim("x", disks), claim("data", disks))
    site.create(*members("lucky", "x"), *members("train", "data", cpu=4))
    assert selected_node(site, "x") == selected_node(site, "data") == "a"
    site.create(pod_group("next", 1), pod("next", "next", cpu=8))
    shared_lahar.kill("binder")
    provision(site, "x")
    eventually(lambda: site.status(CLAIM, "x").get("phase") == "Bound")
    request.addfinalizer(restore_binder)
    shared_lahar.start("binder", volume_bind_seconds=2)

    lack = f"the volume claim {site.namespace}/data has no volume from the provisioner {DRIVER}"
    assert lack in why_group_waits(site, "train", "VolumeNotReady")
    assert f"after 2s, {lack}" in shared_lahar.log("binder")
    eventually(lambda: site.placements().keys() == {"lucky-x", "lucky-plain", "next"})

    site.remove("Pod", "next")
    provision(site, "data")
    eventually(lambda: site.status("PodGroup", "train")["phase"] == "Running")
