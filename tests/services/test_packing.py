"""The fragmentation scorer in a real scheduler process."""

from tests.services.deployment import assert_promises_kept, start, until_bound
from tests.support.objects import node, pod

CONFIG = """
actions: enqueue, allocate, backfill
tiers: [{plugins: [{name: gang}, {name: predicates}, {name: fragmentation}]}]
"""


async def test_the_live_scheduler_learns_that_wide_pods_need_whole_nodes(deployment, tmp_path):
    (config := tmp_path / "scheduler.conf").write_text(CONFIG)
    site = deployment.site
    # With no score, ties would go to the first of these, or the last.
    await site.create(*(node(name, 999, gpus=8) for name in ("b", "c")))
    await site.create(node("narrow", 999, gpus=4), node("z", 999, gpus=8))
    start(deployment.binder, deployment.scheduler("--scheduler-config", config))
    await site.create(pod("wide", gpus=8))
    await until_bound(site, "wide")
    await site.create(pod("single", gpus=1))
    assert await until_bound(site, "single") == ["narrow"]
    await assert_promises_kept(site)
