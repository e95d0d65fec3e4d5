import os

import pytest

from lahar.api.resources import node_allocatable
from lahar_node_runner.local.machine import cgroup_limits
from tests.node_runner.harness import FOREVER, is_gone, local_pod, state_of

FOUR_GPUS = r"printf '0, GPU-aaaa\n1, GPU-bbbb\n2, GPU-cccc\n3, GPU-dddd\n'"
SHOW_GPUS = f'echo "[$CUDA_VISIBLE_DEVICES]"; {FOREVER}'


async def test_gpus_are_exclusive_even_across_adoption(idle_node):
    node = idle_node
    node.install("nvidia-smi", FOUR_GPUS)
    node.start(CUDA_VISIBLE_DEVICES="1,GPU-cc,3")
    allocatable = node_allocatable(await node.node())
    assert allocatable["nvidia.com/gpu"] == 3
    assert 0 < allocatable["cpu"] <= 1000 * len(os.sched_getaffinity(0))
    await node.create(local_pod("two", SHOW_GPUS, gpus=2), local_pod("none", SHOW_GPUS))
    assert await node.lines("two", 1) == ["[1,2]"]
    assert await node.lines("none", 1) == ["[]"]

    node.service.kill()
    node.start(CUDA_VISIBLE_DEVICES="1,2,3")
    await node.create(local_pod("one", SHOW_GPUS, gpus=1))
    assert await node.lines("one", 1) == ["[3]"]

    await node.create(local_pod("late", SHOW_GPUS, gpus=1))
    assert state_of(await node.status("late", bool))["waiting"]["reason"] == "WaitingForGPUs"
    await node.delete("two")
    assert await node.lines("late", 1) == ["[1]"]


async def test_a_broken_driver_leaves_a_node_without_gpus_and_says_so(idle_node):
    idle_node.install("nvidia-smi", "echo 'Driver/library version mismatch'; exit 18")
    idle_node.start()

    assert "nvidia.com/gpu" not in node_allocatable(await idle_node.node())
    assert "Driver/library version mismatch" in idle_node.service.log.read_text()


async def test_a_node_that_is_turned_off_takes_no_pods_and_holds_its_own(node):
    own_taint = {"key": "team", "effect": "NoSchedule"}
    await node.create(local_pod("p", f"echo $$$$; {FOREVER}"))
    (process,) = await node.processes("p")
    await node.update("Node", (await node.node())["metadata"]["name"], spec={"taints": [own_taint]})

    node.service.kill()
    node.start("--simulated-nodes", 1)

    off = await node.node(lambda node: node["status"]["conditions"][0]["status"] == "False")
    assert [taint["key"] for taint in off["spec"]["taints"]] == [
        "team",
        "node.kubernetes.io/not-ready",
    ]
    assert (await node.status("p", lambda status: status["phase"] == "Pending"))["reason"] == (
        "NodeStopped"
    )
    assert is_gone(process)

    node.service.stop()
    node.start()

    on = await node.node(lambda node: node["status"]["conditions"][0]["status"] == "True")
    assert on["spec"]["taints"] == [own_taint]
    assert len(await node.lines("p", 2)) == 2


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/outer/inner\n",
            {
                "outer/memory.max": "1024\n",
                "outer/cpu.max": "max 100000\n",
                "outer/inner/memory.max": "max\n",
                "outer/inner/cpu.max": "150000 100000\n",
            },
        ),
        (
            "4:memory:/outer\n1:cpu,cpuacct:/outer\n",
            {
                "memory/outer/memory.limit_in_bytes": "1024\n",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
                "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
                "cpu,cpuacct/outer/cpu.cfs_quota_us": "150000\n",
                "cpu,cpuacct/outer/cpu.cfs_period_us": "100000\n",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_the_limits_of_cgroups_and_their_ancestors_are_found(tmp_path, membership, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert sorted(cgroup_limits(membership, tmp_path)) == [("cpu", 1500), ("memory", 1024)]
