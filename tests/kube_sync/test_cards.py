"""A grant lasts as long as its intent, and after that the pod's own annotations count."""

import pytest

from lahar.api.devices.families import shares_of
from lahar.api.plans import Conflict
from tests.store.granting import grant, granting, share
from tests.support.devices import annotated, vgpu, vgpu_node
from tests.support.objects import pod

P, Q = (pod(name, **vgpu(600)) for name in "pq")
LARGE = share("b-0", 600)


@pytest.fixture(autouse=True)
async def committed(site):
    await site.see(vgpu_node("b", 1000, 1000), P, Q)
    await site.commit(await granting(site, p=LARGE))


async def assert_card_is_kept(site):
    assert shares_of(await site.get("Pod", "p")) == (LARGE,)
    await site.assert_refused(await granting(site, q=LARGE), Conflict.CARD_FULL, "b")


async def test_a_card_is_kept_through_changes_to_its_pod_and_through_its_binding(site):
    for change in P | {"status": {"phase": "Pending"}}, annotated(P, {"edited": "meanwhile"}):
        await site.see(change)
        await assert_card_is_kept(site)
    await site.see(annotated(pod("p", nodeName="b", **vgpu(600)), grant("b", LARGE).annotations))
    await assert_card_is_kept(site)
    await site.assert_balanced()


async def test_a_pod_that_loses_its_room_loses_its_card_and_its_annotations(site):
    await site.ledger.abandon(site.fence, "default/p", await site.see(P))
    await assert_card_is_kept(site)
    await site.see(P)
    assert "annotations" not in (await site.get("Pod", "p"))["metadata"]
    await site.assert_balanced()
    await site.commit(await granting(site, q=LARGE))
