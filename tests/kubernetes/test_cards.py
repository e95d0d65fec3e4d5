"""Grants and node locks on a real API server. The tests play the device plugin's part."""

import time

import pytest

from lahar.api.devices.families import shares_of
from lahar.api.errors import LaharError
from lahar.api.objects import annotations_of
from lahar.api.pods import phase_of
from lahar.api.times import format_timestamp, parse_timestamp
from lahar_binder.node_locks import LOCKED_FOR, STALE_AFTER
from tests.support.binding_gate import BindingGate
from tests.support.devices import (
    A100,
    GEOMETRIES,
    GIVEN,
    REGISTER,
    annotated,
    device_config,
    vgpu,
    vgpu_node,
)
from tests.support.objects import job, pod, task
from tests.support.waiting import eventually

LOCK = "hamivgpu"


def without_kubelet(node):
    node["metadata"]["labels"]["lahar/simulated"] = "false"
    return node


def card_pod(name, node, memory=400):
    return pod(name, nodeSelector={"kubernetes.io/hostname": node}, **vgpu(memory))


def notes_on(site, node):
    """All but its register."""
    notes = annotations_of(site.get("Node", node))
    return {key: notes[key] for key in (LOCK, LOCKED_FOR) if key in notes}


def unlock(site, node):
    site.patch("Node", node, {"metadata": {"annotations": {LOCK: None}}})


def test_a_gang_gets_its_cards_on_a_node_with_no_device_plugin_and_leaves_no_lock(site):
    site.apply(vgpu_node("a", 1000, 1000), job("train", task(replicas=4, **vgpu(500))))
    eventually(lambda: [*map(phase_of, site.list("Pod"))] == ["Running"] * 4)
    cards = sorted(share.card for each in site.list("Pod") for share in shares_of(each))
    assert cards == ["a-0", "a-0", "a-1", "a-1"]
    eventually(lambda: not notes_on(site, "a"))
    assert REGISTER in annotations_of(site.get("Node", "a"))


def test_one_pod_at_a_time_allocates_also_across_a_crash(site, shared_lahar):
    site.create(without_kubelet(vgpu_node("a", 2000)), vgpu_node("b", 1000), card_pod("first", "a"))
    eventually(lambda: site.placements() == {"first": "a"})
    told = annotations_of(site.get("Pod", "first"))
    assert (told[GIVEN], told["volcano.sh/bind-phase"]) == ("a-0,NVIDIA,400,0:", "allocating")
    assert parse_timestamp(notes_on(site, "a")[LOCK]) <= time.time()

    site.create(card_pod("second", "a"), card_pod("third", "a"))
    site.create(card_pod("far", "b"), pod("plain", nodeSelector={"kubernetes.io/hostname": "a"}))
    eventually(lambda: site.placements() == {"first": "a", "far": "b", "plain": "a"})
    eventually(lambda: shared_lahar.metric("binder", "lahar_bindings_open") == 2)
    assert GIVEN not in annotations_of(site.get("Pod", "second"))

    shared_lahar.kill("binder")
    shared_lahar.start("binder")
    unlock(site, "a")
    (next_one,) = eventually(lambda: site.placements().keys() & {"second", "third"})
    assert next_one in notes_on(site, "a")[LOCKED_FOR]

    # This time as a plugin that leaves the lock alone: the kubelet's first status says enough.
    site.patch("Pod", next_one, {"status": {"startTime": format_timestamp(0)}}, "/status")
    eventually(lambda: len(site.placements()) == 5)
    (last,) = {"second", "third"} - {next_one}
    assert annotations_of(site.get("Pod", last))[GIVEN] == told[GIVEN]
    site.remove("Pod", last)
    eventually(lambda: not notes_on(site, "a"))


@pytest.mark.parametrize(
    "stale", [format_timestamp(time.time() - STALE_AFTER), "no time"], ids=["old", "malformed"]
)
def test_anothers_lock_is_respected_until_it_is_stale(site, stale):
    fresh = {LOCK: format_timestamp(time.time())}
    site.create(
        annotated(vgpu_node("a", 1000), fresh), annotated(vgpu_node("b", 1000), {LOCK: stale})
    )
    site.create(card_pod("waits", "a"), card_pod("goes", "b"))
    eventually(lambda: site.placements() == {"goes": "b"})
    assert notes_on(site, "a") == fresh
    unlock(site, "a")
    eventually(lambda: "waits" in site.placements())


def test_a_refused_binding_leaves_no_lock_and_no_annotation_and_frees_the_card(site):
    with BindingGate(site) as gate:
        gate.refuses = lambda name: name == "refused"
        site.create(without_kubelet(vgpu_node("a", 1000)), card_pod("refused", "a", 1000))
        eventually(lambda: "policy forbids it" in site.why_unscheduled("refused")["message"])
        eventually(lambda: not notes_on(site, "a"))
        site.create(card_pod("next", "a", 1000))
        eventually(lambda: site.placements() == {"next": "a"})
        assert GIVEN not in annotations_of(site.get("Pod", "refused"))


def test_a_pod_whose_node_cannot_be_locked_says_so_and_is_bound_once_it_can(site):
    path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
    metadata = {"name": site.namespace}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"]}
    check = (
        f"object.metadata.name != '{site.namespace}' || !('{LOCK}' in object.metadata.annotations)"
    )
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"operations": ["UPDATE"]}]},
        "validations": [{"expression": check, "message": "no locks here"}],
    }
    binding = {"policyName": site.namespace, "validationActions": ["Deny"]}
    site.create(vgpu_node(site.namespace, 1000))
    site.plane.request("POST", f"{path}ies", {"metadata": metadata, "spec": policy})
    site.plane.request("POST", f"{path}ybindings", {"metadata": metadata, "spec": binding})
    probe = ("annotate", "node", site.namespace, f"{LOCK}=probe", "--dry-run=server")
    eventually(lambda: "no locks here" in site.kubectl(*probe, check=False).stderr)

    site.create(card_pod("p", site.namespace))
    eventually(lambda: "could not be locked" in site.why_unscheduled("p")["message"])
    assert not site.placements()
    for plural in ("ybindings", "ies"):
        site.plane.request("DELETE", f"{path}{plural}/{site.namespace}")
    eventually(lambda: site.placements())


def test_the_device_config_reaches_the_running_scheduler(site):
    maps = "/api/v1/namespaces/kube-system/configmaps"
    site.create(vgpu_node("a", 40960, model=A100, mode="mig"), card_pod("p", "a"))
    site.why_unscheduled("p")
    name = site.plane.request("POST", maps, device_config(GEOMETRIES))["metadata"]["name"]
    try:
        eventually(site.placements)
    finally:
        site.plane.request("DELETE", f"{maps}/{name}")
    assert annotations_of(site.get("Pod", "p"))[GIVEN] == "a-0[group1-0],NVIDIA,5120,0:"


def test_a_manifest_that_names_cards_neither_takes_them_nor_moves_its_pod_later(site, admin):
    def copied(**fields):
        return annotated(pod("p", **vgpu(400), **fields), {GIVEN: "b-0,NVIDIA,400,0:"})

    (result,) = admin.apply(copied())
    assert "is left out" in result.warnings[0]
    assert GIVEN not in annotations_of(site.get("Pod", "p"))
    site.create(vgpu_node("a", 1000))
    eventually(site.placements)
    for again in copied(), copied(nodeName="a"):
        with pytest.raises(LaharError, match="cards of a placed pod cannot change"):
            admin.apply(again)
    admin.apply(pod("p", labels={"edited": "later"}, **vgpu(400)))
    admin.apply(annotated(copied(nodeName="a"), annotations_of(site.get("Pod", "p"))))
    admin.apply(pod("p", nodeName="a", **vgpu(400)))
    assert annotations_of(site.get("Pod", "p"))[GIVEN] == "a-0,NVIDIA,400,0:"
