"""Each device plugin's cards, and the annotations that it reads."""

import json

import pytest

from lahar.api.devices.families import shares_of
from lahar.api.errors import InvalidError
from lahar.api.objects import annotations_of
from lahar.scheduling.config import load_config
from tests.support.devices import (
    A100,
    GEOMETRIES,
    GIVEN,
    MEMORY,
    annotated,
    ascend_node,
    asking,
    cards_of,
    device_config,
    deviceshare,
    vgpu,
    vgpu_node,
    warnings_of,
    with_cards,
    with_containers,
)
from tests.support.objects import manifest, node, pod, queue
from tests.support.scenario import Scenario, default_but, elastic, gang, plugin

GPU_MEMORY, GPU_NUMBER = "volcano.sh/gpu-memory", "volcano.sh/gpu-number"
NPU_CORE = "huawei.com/npu-core"


def cluster_of(*objects, **options):
    return Scenario(*objects, config=with_cards(**options))


def written(cluster, name):
    notes = annotations_of(cluster.get("Pod", name))
    return {key: value for key, value in notes.items() if "scheduling." not in key}


def place(cluster, *asks, key=GIVEN, **fields):
    """One pod after another. Returns what each is told."""
    names = [f"p{len(cluster.pods()) + index}" for index in range(len(asks))]
    for name, ask in zip(names, asks, strict=True):
        cluster.apply(pod(name, **ask, **fields))
    return [written(cluster, name).get(key) for name in names]


def test_vgpu_annotations_list_the_containers_that_ask():
    cluster = cluster_of(vgpu_node("a", 20000, 16000))
    cluster.advance(90)
    asks = vgpu(cards=2, percent=50, cores=30), asking({}), vgpu(500)
    cluster.apply(with_containers(pod("p"), *asks))
    cards, now = "a-1,NVIDIA,8000,30:a-0,NVIDIA,10000,30:;a-1,NVIDIA,500,0:", cluster.world.now
    assert written(cluster, "p") == {
        "volcano.sh/vgpu-ids-new": cards,
        "volcano.sh/devices-to-allocate": cards,
        "volcano.sh/vgpu-node": "a",
        "volcano.sh/vgpu-time": f"{now:.0f}",
        "volcano.sh/bind-time": f"{now:.0f}",
        "volcano.sh/bind-phase": "allocating",
    }


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (vgpu(1, cores=60), vgpu(1, cores=41)),
        (vgpu(1), vgpu(1, cores=100)),
        (vgpu(1, cores=100), vgpu(1)),
        (vgpu(), vgpu(1)),
    ],
)
def test_shares_that_one_card_cannot_both_give(first, second):
    cluster = cluster_of(vgpu_node("a", 100, 100))
    assert [given[:3] for given in place(cluster, first, second)] == ["a-1", "a-0"]


def test_a_card_takes_as_many_shares_as_it_has_slots():
    cluster = cluster_of(vgpu_node("a", 100, 100, slots=2), gang("j", 3, **vgpu(1)))
    assert cards_of(cluster, "j") == ["a-0", "a-1", "a-1"]


def test_a_small_percentage_is_not_rounded_down_to_no_limit():
    assert place(cluster_of(vgpu_node("a", 40)), vgpu(percent=2)) == ["a-0,NVIDIA,1,0:"]


def test_a_card_that_is_larger_than_the_node_reports_can_be_filled():
    cluster = cluster_of(vgpu_node("a", 81920, 81920), gang("j", **vgpu(80000, cards=2)))
    assert cards_of(cluster, "j") == ["a-0", "a-1"]


@pytest.mark.parametrize(
    ("annotations", "nodes"),
    [
        ({}, "abm"),
        ({"nvidia.com/use-gputype": "t4, v100"}, "b"),
        ({"nvidia.com/nouse-gputype": "T4"}, "am"),
        ({"nvidia.com/use-gputype": "A100", "nvidia.com/nouse-gputype": "SXM"}, "a"),
        ({"volcano.sh/vgpu-mode": "mig"}, "m"),
        ({"volcano.sh/vgpu-mode": "hami-core"}, "ab"),
    ],
)
def test_a_pod_chooses_cards_by_type_and_mode(annotations, nodes):
    cluster = cluster_of(
        device_config(GEOMETRIES),
        *(vgpu_node("a", 100), vgpu_node("b", 100, model="NVIDIA-Tesla T4")),
        *(vgpu_node("c", 100, model="MLU"), vgpu_node("m", 40960, model=A100, mode="mig")),
    )
    told = place(cluster, *[vgpu()] * 4, annotations=annotations)
    assert "".join(sorted(each[0] for each in told if each)) == nodes


def mig_cluster(*sizes, text=GEOMETRIES):
    return cluster_of(vgpu_node("a", *sizes, model=A100, mode="mig"), device_config(text))


def test_a_mig_card_keeps_its_geometry_while_it_is_in_use():
    cluster = mig_cluster(40960)
    assert place(cluster, *map(vgpu, (8000, 100, 20000, 100))) == [
        "a-0[group2-0],NVIDIA,10240,0:",
        "a-0[group2-3],NVIDIA,5120,0:",
        None,
        "a-0[group2-1],NVIDIA,10240,0:",
    ]
    cluster.restart_scheduler()
    assert place(cluster, vgpu(100), vgpu(100)) == ["a-0[group2-2],NVIDIA,10240,0:", None]
    for name in ("p5", "p0", "p1", "p3", "p4"):
        cluster.delete("Pod", name)
    assert written(cluster, "p2")[GIVEN] == "a-0[group3-0],NVIDIA,20480,0:"
    assert not warnings_of(cluster, "CardsOutOfUse")


def test_mig_instances_that_add_up_to_more_than_the_card_are_all_given_out():
    told = place(mig_cluster(40536), vgpu(20000), vgpu(20000))
    assert told == ["a-0[group3-0],NVIDIA,20268,0:", "a-0[group3-1],NVIDIA,20268,0:"]


def test_mig_geometries_are_scaled_by_the_memory_factor():
    cluster = mig_cluster(40, text=GEOMETRIES + "  gpuMemoryFactor: 1024\n")
    assert place(cluster, vgpu(8)) == ["a-0[group2-0],NVIDIA,10,0:"]


def test_the_device_config_is_followed_and_a_bad_one_changes_nothing():
    cluster = cluster_of(vgpu_node("a", 40960, model=A100, mode="mig"), pod("p", **vgpu(100)))
    assert "no MIG geometry" in warnings_of(cluster, "CardsOutOfUse")["a"]
    assert not cluster.placed()
    cluster.apply(device_config(GEOMETRIES))
    assert written(cluster, "p")[GIVEN] == "a-0[group1-0],NVIDIA,5120,0:"
    cluster.apply(device_config(GEOMETRIES.replace("count: 7", "count: many")))
    (message,) = warnings_of(cluster, "BadDeviceConfig").values()
    assert "allowedGeometries.0.geometries.0.count" in message
    assert place(cluster, vgpu(100)) == ["a-0[group1-1],NVIDIA,5120,0:"]


def test_a_resource_that_the_config_renames_is_reported():
    cluster = cluster_of(device_config("nvidia: {resourceMemoryName: nvidia.com/gpumem}"))
    (message,) = warnings_of(cluster, "BadDeviceConfig").values()
    assert f"nvidia.com/gpumem stays a plain resource, as only {MEMORY} is" in message


def gpu_share_node(unhealthy):
    plain = node("a", extra={GPU_NUMBER: 4, GPU_MEMORY: 400})
    return annotated(plain, {"volcano.sh/gpu-unhealthy-ids": unhealthy})


def test_gpu_share_gives_the_lowest_card_that_fits_and_whole_cards_to_one_pod():
    cluster = cluster_of(gpu_share_node("1"), policy="")
    cluster.advance(1.5)
    asks = ({GPU_MEMORY: 60}, {GPU_NUMBER: 2}, {GPU_MEMORY: 60}, {GPU_NUMBER: 1}, {GPU_MEMORY: 40})
    told = place(cluster, *map(asking, asks), key="volcano.sh/gpu-index")
    assert told == ["0", "2,3", None, None, "0"]
    assert written(cluster, "p0") == {
        "volcano.sh/gpu-index": "0",
        "volcano.sh/predicate-time": f"{cluster.world.now * 10:.0f}00000000",
    }


def test_a_malformed_list_of_unhealthy_cards_takes_all_out_of_use():
    cluster = cluster_of(gpu_share_node("1,two"), pod("p", **asking({GPU_MEMORY: 1})))
    assert not cluster.placed()
    assert "gpu-unhealthy-ids is malformed" in warnings_of(cluster, "CardsOutOfUse")["a"]


def ascend(word, memory=None, cards=1):
    return asking({f"huawei.com/{word}": cards, f"huawei.com/{word}-memory": memory})


def test_ascend_annotations_name_each_containers_card_and_template():
    cluster = cluster_of(ascend_node("a", "Ascend310P", 2, 21527))
    cluster.apply(with_containers(pod("p"), ascend("Ascend310P", 4096), ascend("Ascend310P")))
    cards, now = "a-0,Ascend310P,6144,0:;a-1,Ascend310P,21527,0:;", f"{cluster.world.now:.0f}"
    assert written(cluster, "p") == {
        "hami.io/Ascend310P-devices-to-allocate": cards,
        "hami.io/Ascend310P-devices-allocated": cards,
        "huawei.com/Ascend310P": '[{"UUID":"a-0","temp":"vir02"},{"UUID":"a-1"}]',
        "predicate-time": now,
        "hami.io/vgpu-node": "a",
        "hami.io/vgpu-time": now,
        "hami.io/bind-time": now,
        "hami.io/bind-phase": "allocating",
    }


def test_ascend_models_mix_in_one_cluster_and_each_rounds_up_to_its_own_templates():
    sizes = {"Ascend310P": 21527, "Ascend910A": 32768, "Ascend910B2": 65536, "Ascend910B3": 65536}
    cluster = cluster_of(*(ascend_node(word.lower(), word, 1, n) for word, n in sizes.items()))
    cluster.apply(*(pod(word.lower(), **ascend(word, 7000)) for word in sizes))
    assert [(s.template, s.memory) for each in cluster.pods() for s in shares_of(each)] == [
        *(("vir04", 12288), ("vir08", 8738), ("vir03_1c_8g", 8192), ("vir05_1c_16g", 16384))
    ]


def test_an_ascend_card_is_given_whole_up_to_its_nominal_memory():
    cluster = cluster_of(ascend_node("a", "Ascend310P", 1, 21527))
    asks = ascend("Ascend310P", 24577), ascend("Ascend310P", 24576)
    assert place(cluster, *asks, key="huawei.com/Ascend310P") == [None, '[{"UUID":"a-0"}]']


def test_a_queue_is_charged_for_the_ascend_template():
    cluster = cluster_of(
        ascend_node("a", "Ascend910B3", 2, 65536),
        queue("q", capability={"huawei.com/Ascend910B3-memory": "40000"}),
        elastic("j", 4, "q", **ascend("Ascend910B3", 1024)),
    )
    assert cluster.placed() == {"j": 2}


@pytest.mark.parametrize("shape", ["vnpus: [%s]", "vnpus: {configs: [%s]}"])
def test_the_device_config_adds_ascend_models(shape):
    model = "{commonWord: Ascend910B4-1, templates: [{name: b, memory: 32}, {name: a, memory: 16}]}"
    cluster = cluster_of(ascend_node("a", "Ascend910B4-1", 1, 64), device_config(shape % model))
    told = place(cluster, ascend("Ascend910B4-1", 9), key="huawei.com/Ascend910B4-1")
    assert told == ['[{"UUID":"a-0","temp":"a"}]']


def test_several_ascend_cards_are_whole_and_on_one_network_where_they_can_be():
    cluster = cluster_of(ascend_node("a", "Ascend910A", 7, 32768, networks=[0, 1, 0, 1, 0, 0, 2]))
    for name, cards in (("x", 2), ("y", 3), ("z", 2)):
        cluster.apply(pod(name, **ascend("Ascend910A", 100, cards)))
    assert [cards_of(cluster, name) for name in "xyz"] == [
        *(["a-1", "a-3"], ["a-0", "a-2", "a-4"], ["a-5", "a-6"])
    ]
    assert {share.memory for each in cluster.pods() for share in shares_of(each)} == {32768}


def test_ascend_chips_of_a_node_without_hami_are_plain_but_not_those_of_a_malformed_one():
    register = {"hami.io/node-register-Ascend310P": '[{"id": "x", "devmem": -1}]'}
    nodes = [node(name, extra={"huawei.com/Ascend310P": 2}) for name in "ab"]
    cluster = cluster_of(nodes[0], annotated(nodes[1], register))
    assert place(cluster, *[ascend("Ascend310P")] * 3, key="predicate-time") == [None] * 3
    assert [cluster.nodes_of(f"p{index}") for index in range(3)] == [["a"], ["a"], []]
    assert list(warnings_of(cluster, "CardsOutOfUse")) == ["b"]


def device_list(free, unhealthy=()):
    lists = {"huawei.com/Ascend310P": free, "huawei.com/Ascend310P-Unhealthy": unhealthy}
    names = {key: ",".join(f"Ascend310P-{i}" for i in chips) for key, chips in lists.items()}
    return {"DeviceList": names, "UpdateTime": 1}


def own_list(*lists, text=None):
    data = {"DeviceInfoCfg": text or json.dumps({"DeviceInfo": device_list(*lists)})}
    return manifest("ConfigMap", "mindx-dl-deviceinfo-a", "kube-system", data=data)


def cluster_list(*lists):
    data = {"cluster-info-device-0": json.dumps({"mindx-dl-deviceinfo-a": device_list(*lists)})}
    return manifest("ConfigMap", "cluster-info-device-0", "mindx-dl", data=data)


def chip_cluster(chips, *lists):
    npu_node = node("a", labels={"servertype": "Ascend310P-8"}, extra={NPU_CORE: 8 * chips})
    return cluster_of(manifest("Namespace", "mindx-dl"), npu_node, *lists, policy="")


def on_chips(cluster, *cores, **labels):
    labels = {f"vnpu-{key}": value for key, value in labels.items()}
    labels["ring-controller.atlas"] = "ascend-310P"
    return place(cluster, *(asking({NPU_CORE: n}) for n in cores), key=NPU_CORE, labels=labels)


@pytest.mark.parametrize(
    ("cores", "labels", "told"),
    [
        ([1], {}, ["0-vir01"]),
        ([2], {}, ["0-vir02_1c"]),
        ([2] * 4, {"level": "high"}, ["0-vir02"] * 3 + ["0-vir02_1c"]),
        ([4, 4], {}, ["0-vir04_3c"] * 2),
        ([4, 4], {"level": "high"}, ["0-vir04", "0-vir04_3c"]),
        ([4, 4], {"dvpp": "yes", "level": "high"}, ["0-vir04_4c_dvpp", None]),
        ([4], {"dvpp": "no"}, ["0-vir04_3c_ndvpp"]),
        ([1, 2], {}, ["0-vir01", None]),
    ],
)
def test_mindcluster_templates(cores, labels, told):
    assert on_chips(chip_cluster(1, own_list([0])), *cores, **labels) == told


@pytest.mark.parametrize("listing", [own_list, cluster_list])
def test_mindcluster_takes_the_fullest_of_the_listed_healthy_chips(listing):
    cluster = chip_cluster(4, listing([2, 4, 6], [0]))
    assert on_chips(cluster, 2, 2, 16, 8) == ["2-vir02_1c", "2-vir02_1c", "4,6", None]
    assert written(cluster, "p0")["predicate-time"] == str(int(cluster.world.now) * 10**9)
    cluster.apply(listing([0]))
    assert written(cluster, "p3")[NPU_CORE] == "0"


def test_a_chip_that_left_the_list_of_free_ones_takes_more_shares_also_after_a_restart():
    cluster = chip_cluster(2, own_list([1]))
    assert on_chips(cluster, 4) == ["1-vir04_3c"]
    cluster.apply(own_list([]))
    cluster.restart_scheduler()
    assert on_chips(cluster, 4, 4) == ["1-vir04_3c", None]


@pytest.mark.parametrize("text", ["{", "[]", '{"DeviceInfo": {"DeviceList": 7}}'])
def test_a_malformed_list_of_chips_takes_them_out_of_use(text):
    cluster = chip_cluster(1, own_list([0]))
    cluster.apply(own_list(text=text))
    assert on_chips(cluster, 1) == [None]
    assert "is malformed" in warnings_of(cluster, "CardsOutOfUse")["a"]


def test_mindclusters_own_config_loads():
    config = load_config(b"""
    actions: allocate
    tiers: [{plugins: [{name: deviceshare, arguments: {deviceshare.NodeLockEnable: true}}]}]
    configurations: [{name: init-params, arguments: {presetVirtualDevice: "false"}}]
    """)
    assert ["presetVirtualDevice: has no effect" in each for each in config.warnings] == [True]


@pytest.mark.parametrize(
    ("dealer", "message"),
    [
        (deviceshare(SchedulePolicy="pack"), "must be binpack or spread"),
        (plugin("deviceshare", {"deviceshare.VGPUEnabled": True}), "'deviceshare.VGPUEnable'"),
    ],
)
def test_a_wrong_argument_spoils_the_config(dealer, message):
    with pytest.raises(InvalidError, match=message):
        default_but(dealer)
