"""Nodes and pods in the formats of the device plugins that share cards."""

import json

from lahar.api.devices.families import shares_of
from lahar.api.objects import annotations_of
from lahar.api.pods import ENDED_PHASES, is_terminating, node_of, phase_of
from tests.support.objects import manifest, node, quantities
from tests.support.scenario import default_but, plugin

NUMBER, MEMORY, CORES = (f"volcano.sh/vgpu-{name}" for name in ("number", "memory", "cores"))
PERCENTAGE = "volcano.sh/vgpu-memory-percentage"
REGISTER, GIVEN = "volcano.sh/node-vgpu-register", "volcano.sh/vgpu-ids-new"
SWITCHES = ("GPUSharing", "GPUNumber", "VGPU", "AscendMindClusterVNPU", "AscendHAMiVNPU")
A100 = "NVIDIA-NVIDIA A100-SXM4-40GB"
GEOMETRIES = """
nvidia:
  deviceSplitCount: 10
  knownMigGeometries:
  - models: [A100-SXM4-40GB]
    allowedGeometries:
    - {group: group1, geometries: [{name: 1g.5gb, memory: 5120, count: 7}]}
    - group: group2
      geometries: [{name: 2g.10gb, memory: 10240, count: 3}, {name: 1g.5gb, memory: 5120, count: 1}]
    - {group: group3, geometries: [{name: 3g.20gb, memory: 20480, count: 2}]}
    - {group: group4, geometries: [{name: 7g.40gb, memory: 40000, count: 1}]}
"""


def deviceshare(*switches, **arguments):
    """With no switches named, all are on."""
    arguments |= {f"{name}Enable": True for name in switches or SWITCHES}
    return plugin("deviceshare", {f"deviceshare.{key}": each for key, each in arguments.items()})


def with_cards(*plugins, policy="binpack", weight=10, **options):
    dealer = deviceshare(SchedulePolicy=policy, ScheduleWeight=weight)
    return default_but(dealer, *plugins, **options)


def annotated(obj, annotations):
    metadata = obj["metadata"] | {"annotations": annotations_of(obj) | annotations}
    return obj | {"metadata": metadata}


def vgpu_node(name, *sizes, slots=10, model="NVIDIA-A100", mode="hami-core", sick=(), cpu=64):
    """Its cards are name-0 and so on. The memory that it reports has nothing to do with theirs."""
    cards = [
        f"{name}-{index},{slots},{size},{model},{str(index not in sick).lower()},{mode}:"
        for index, size in enumerate(sizes)
    ]
    extra = {NUMBER: slots * len(sizes), MEMORY: 32767, CORES: 100 * len(sizes)}
    return annotated(node(name, cpu, extra=extra), {REGISTER: "".join(cards)})


def ascend_node(name, word, count, memory, networks=(), slots=4):
    cards = [
        {"id": f"{name}-{i}", "index": i, "count": slots, "devmem": memory, "devcore": 8}
        | {"type": word, "health": True}
        | ({"custominfo": {"NetworkID": networks[i]}} if networks else {})
        for i in range(count)
    ]
    plain = node(name, 64, extra={f"huawei.com/{word}": slots * count})
    return annotated(plain, {f"hami.io/node-register-{word}": json.dumps(cards)})


def asking(limits):
    """The fields of a pod or a task with one container, which has these limits."""
    resources = {"requests": {"cpu": "1"}, "limits": quantities(**limits)}
    return {"container": {"resources": resources}, "terminationGracePeriodSeconds": 0}


def vgpu(memory=None, cards=1, percent=None, cores=None):
    return asking({NUMBER: cards, MEMORY: memory, PERCENTAGE: percent, CORES: cores})


def with_containers(obj, *asks):
    """A pod with one container for each."""
    first = obj["spec"]["containers"][0]
    containers = [first | each["container"] | {"name": f"c{i}"} for i, each in enumerate(asks)]
    return obj | {"spec": obj["spec"] | {"containers": containers}}


def device_config(text, name="volcano-vgpu-device-config"):
    return manifest("ConfigMap", name, "kube-system", data={"device-config.yaml": text})


def cards_of(cluster, work):
    """One id for each share that its live pods have."""
    live = (
        each
        for each in cluster.pods(work)
        if node_of(each) and not is_terminating(each) and phase_of(each) not in ENDED_PHASES
    )
    return sorted(share.card for each in live for share in shares_of(each))


def warnings_of(cluster, reason):
    """The messages, by the name of what each is about."""
    events = cluster.world.cluster.objects["Event"].values()
    return {e["involvedObject"]["name"]: e["message"] for e in events if e["reason"] == reason}
