"""The ledger takes what the real schedulers deal, in every family, and gives it all back."""

import pytest

from lahar.api.changes import Annotate
from lahar.api.devices.families import shares_of
from lahar.api.objects import key_of, version_of
from lahar.runtime.driver import catch_up
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.config import load_agent_config
from lahar.scheduling.scheduler import Scheduler
from lahar.store.feed import Feed
from tests.scheduling.test_device_families import GPU_MEMORY, NPU_CORE, gpu_share_node, own_list
from tests.support.devices import (
    A100,
    GEOMETRIES,
    GIVEN,
    ascend_node,
    asking,
    device_config,
    vgpu,
    vgpu_node,
)
from tests.support.objects import agent_pod, manifest, node, pod
from tests.support.scenario import EVICTING, default_but

CHIPS = node("a", labels={"servertype": "Ascend310P-8"}, extra={NPU_CORE: 16})
FAMILIES = {
    "vgpu": ([vgpu_node("a", 1000, 1000)], vgpu(percent=40), 4),
    "mig": (
        [vgpu_node("a", 40536, model=A100, mode="mig"), device_config(GEOMETRIES)],
        vgpu(20000),
        2,
    ),
    "gpu-share": ([gpu_share_node("1")], asking({GPU_MEMORY: 60}), 3),
    "ascend": (
        [ascend_node("a", "Ascend310P", 1, 21527)],
        asking({"huawei.com/Ascend310P": 1, "huawei.com/Ascend310P-memory": 5000}),
        3,
    ),
    "mindcluster": (
        [CHIPS, own_list([0, 1])],
        asking({NPU_CORE: 4}) | {"labels": {"ring-controller.atlas": "ascend-310P"}},
        4,
    ),
}


async def run_a_new_scheduler(site):
    scheduler = Scheduler(default_but(actions=EVICTING))
    await catch_up(Feed(site.snapshot, scheduler.kinds), scheduler.observe, 0, due=0)
    plans = scheduler.schedule(0)
    view = await site.view()
    for plan in plans:
        plan.id += f"-{view}"
    assert plans and not any(verdict.conflict for verdict in await site.propose(*plans))
    await site.assert_balanced()


@pytest.mark.parametrize(("objects", "ask", "fitting"), FAMILIES.values(), ids=FAMILIES)
async def test_cards_are_filled_and_then_one_share_is_cleared_for_a_claimant(
    site, objects, ask, fitting
):
    await site.create(*objects, *(pod(f"p{n}", **ask) for n in range(6)))
    await run_a_new_scheduler(site)
    assert len(await site.bound()) == fitting

    # Now the ledger goes by the pods' annotations, and must come to the same.
    charges = (await site.contents("ledger:"))["charges"]
    pods = await site.all("Pod")
    await site.cluster.write([Annotate("Pod", key_of(p), {"a": "b"}, version_of(p)) for p in pods])
    assert (await site.contents("ledger:"))["charges"] == charges

    urgent = pod("urgent", priorityClassName="high", **ask)
    await site.create(manifest("PriorityClass", "high", value=9), urgent)
    await run_a_new_scheduler(site)
    (victim,) = await site.evictions()
    await site.delete("Pod", victim.removeprefix("default/"))
    await run_a_new_scheduler(site)
    assert shares_of(await site.get("Pod", "urgent")) and len(await site.bound()) == fitting


def resident(name, given, ask):
    return pod(name, annotations={GIVEN: given}, nodeName="a", **ask)


async def test_a_pod_on_a_card_that_has_gone_keeps_no_other_card_from_being_given(site):
    stranded = resident("stranded", "a-1,NVIDIA,1000,0:", vgpu())
    elsewhere = vgpu_node("b", 1000, model="NVIDIA-T4")
    wish = {"nvidia.com/nouse-gputype": "T4"}
    await site.create(
        vgpu_node("a", 1000), elsewhere, stranded, pod("p", annotations=wish, **vgpu())
    )
    await run_a_new_scheduler(site)
    assert [share.card for share in shares_of(await site.get("Pod", "p"))] == ["a-0"]


async def test_a_mig_card_with_an_instance_that_was_given_twice_is_passed_over(site):
    twins = (resident(name, "a-1[group1-0],NVIDIA,100,0:", vgpu(100)) for name in "xy")
    cards = vgpu_node("a", 40536, 40536, model=A100, mode="mig")
    await site.create(cards, device_config(GEOMETRIES), *twins, pod("p", **vgpu(100)))
    await run_a_new_scheduler(site)
    assert [share.card for share in shares_of(await site.get("Pod", "p"))] == ["a-0"]


@pytest.mark.parametrize("on_kubernetes", [False, True])
def test_only_standalone_is_a_pod_with_cards_created_on_its_node(on_kubernetes):
    engine = AgentScheduler(load_agent_config(), on_kubernetes=on_kubernetes)
    assert (engine.template_of(agent_pod("", **vgpu(1))) is None) is on_kubernetes
