"""Shares of cards in sums, in nodes' registers and at admission."""

import pytest

from lahar.api.devices.families import held_request, inventory_of
from lahar.api.devices.settings import read_settings
from lahar.api.errors import InvalidError
from lahar.api.objects import annotations_of
from lahar.api.quotas import pod_usage
from lahar.api.resources import node_allocatable, pod_request
from tests.api.admission.verdicts import admitted, as_stored, refusal
from tests.support.devices import (
    CORES,
    GIVEN,
    MEMORY,
    NUMBER,
    PERCENTAGE,
    REGISTER,
    annotated,
    ascend_node,
    asking,
    device_config,
    vgpu,
    vgpu_node,
    with_containers,
)
from tests.support.objects import job, node, pod, task

ASCEND = "hami.io/node-register-Ascend910B3"
ON_310P = {"labels": {"ring-controller.atlas": "ascend-310P"}}
GRANT = {GIVEN: "a-0,NVIDIA,60,0:", "volcano.sh/bind-phase": "allocating"}


def test_a_request_counts_each_card_and_a_resource_quota_counts_as_kubernetes_does():
    spec = with_containers(pod("p"), vgpu(100, cards=2, cores=30), asking({MEMORY: 7}))["spec"]
    assert pod_request(spec) == {"pods": 1, "cpu": 2000, NUMBER: 3, MEMORY: 207, CORES: 60}
    assert [pod_usage(spec)[name] for name in (NUMBER, MEMORY, CORES)] == [2, 107, 30]


def test_a_placed_pod_holds_what_its_percentage_came_to():
    assert held_request(pod("p", annotations=GRANT, **vgpu(percent=30)))[MEMORY] == 60


def test_a_nodes_sums_are_those_of_its_cards():
    sums = node_allocatable(vgpu_node("a", 81920, 40960))
    assert [sums[name] for name in (NUMBER, MEMORY, CORES, PERCENTAGE)] == [20, 122880, 200, 200]
    assert (
        node_allocatable(ascend_node("a", "Ascend910A", 2, 5))["huawei.com/Ascend910A-memory"] == 10
    )


def test_a_node_whose_device_plugin_has_stopped_has_no_shares():
    stopped = annotated(node("a", extra={NUMBER: 0}), annotations_of(vgpu_node("a", 100)))
    assert node_allocatable(stopped)[NUMBER] == 0


def test_a_register_from_before_mig_is_read():
    ids, cards, _ = inventory_of(annotated(node("a"), {REGISTER: "g,10,100,NVIDIA-T4,true:"}))
    assert (ids, cards[0].mode) == (("g",), "hami-core")


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        (REGISTER, "g,10,100:", "is not id,slots"),
        (REGISTER, "g,10,-1,NVIDIA,true,mig:", "memory must be a whole number"),
        (REGISTER, f"g,10,{10**30},NVIDIA,true,mig:", "memory must be a whole number"),
        (REGISTER, "g,10,1,NVIDIA,fine,mig:", "true or false"),
        (REGISTER, "g,10,1,NVIDIA,true,mig:" * 2, "listed twice"),
        (REGISTER, "*,10,1,NVIDIA,true,mig:", "not a card's id"),
        (ASCEND, "[{", "unexpected end"),
        (ASCEND, '[{"id": "a ", "devmem": 1}]', "not a card's id"),
        (ASCEND, "[7]", "list of objects"),
        (ASCEND, '[{"id": "a", "devmem": 1, "health": "true"}]', "true or false"),
    ],
)
def test_a_malformed_register_loses_only_its_own_familys_cards(key, text, cause):
    inventory = inventory_of(annotated(ascend_node("a", "Ascend910A", 1, 5), {key: text}))
    assert inventory.ids == ("a-0",)
    assert [key in fault and cause in fault for fault in inventory.faults] == [True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "one document"),
        ("nvidia: [", "line 2, column 1: bad YAML"),
        ("nvidia: 3", "nvidia: .*must be a mapping"),
        ("vnpus: [{commonWord: A, templates: [{name: t}]}]", "vnpus.0.templates.0.memory"),
    ],
)
def test_a_malformed_device_config_names_the_place(text, cause):
    with pytest.raises(InvalidError, match=cause):
        read_settings(device_config(text))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (vgpu(cores=101), "vgpu-cores 101, which must be from 0 to 100"),
        (vgpu(percent=101), "percentage 101, which must be from 0 to 100"),
        (vgpu(5, cards=0), "vgpu-number 0, which must be from 1"),
        (asking({CORES: 5}), "without volcano.sh/vgpu-number"),
        (vgpu() | {"annotations": {"volcano.sh/vgpu-mode": "mog"}}, "nearest valid one is 'mig'"),
        (
            {"initContainers": [{"name": "i", "image": "i", **vgpu()["container"]}]},
            "init container",
        ),
        (asking({NUMBER: 1, "huawei.com/Ascend910A": 1}), "can have one kind"),
        (asking({"volcano.sh/gpu-memory": 1, "volcano.sh/gpu-number": 1}), "asks for both"),
        (asking({"huawei.com/npu-core": 2}), "without the label ring-controller.atlas"),
        (asking({"huawei.com/npu-core": 12}) | ON_310P, "1, 2, 4 or a multiple of 8"),
    ],
)
def test_an_ask_that_no_device_plugin_could_serve_is_refused(fields, cause):
    assert cause in refusal(pod("p", **fields))


def test_a_jobs_template_is_checked_too():
    assert "spec.tasks[0].template.spec: the container" in refusal(
        job("j", task(**vgpu(cores=101)))
    )


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        (vgpu(5, percent=5), "has no effect beside"),
        (asking({MEMORY: 5}), "counts as one card"),
        (asking({"huawei.com/Ascend910A": 2, "huawei.com/Ascend910A-memory": 5}), "given whole"),
    ],
)
def test_an_ask_that_is_not_taken_literally_gets_a_warning(fields, warning):
    assert [warning in each for each in admitted(pod("p", **fields)).warnings] == [True]


def test_a_grant_in_a_manifest_is_left_out():
    verdict = admitted(pod("p", annotations=GRANT | {"mine": "1"}, **vgpu(60)))
    assert (annotations_of(verdict.object), len(verdict.warnings)) == ({"mine": "1"}, 2)
    worker = task(**vgpu(60))
    worker["template"]["metadata"]["annotations"] = GRANT
    assert not annotations_of(admitted(job("j", worker)).object["spec"]["tasks"][0]["template"])


def test_applying_a_placed_pod_again_keeps_its_cards_and_cannot_change_them():
    stored = [as_stored(pod("p", annotations=GRANT, nodeName="a", **vgpu(60)))]
    assert annotations_of(admitted(pod("p", **vgpu(60)), stored=stored).object) == GRANT
    moved = pod("p", annotations={GIVEN: "a-1,NVIDIA,60,0:"}, **vgpu(60))
    assert "cards of a placed pod cannot change" in refusal(moved, stored=stored)


def test_a_placed_pod_whose_labels_tell_its_template_can_be_applied_again_with_the_same_ones():
    fields, chips = asking({"huawei.com/npu-core": 2}), {"huawei.com/npu-core": "0-vir02_1c"}
    stored = [as_stored(pod("p", annotations=chips, nodeName="a", **fields, **ON_310P))]
    assert annotations_of(admitted(pod("p", **fields, **ON_310P), stored=stored).object) == chips
    raised = pod("p", labels=ON_310P["labels"] | {"vnpu-level": "high"}, **fields)
    assert "cards of a placed pod cannot change" in refusal(raised, stored=stored)
