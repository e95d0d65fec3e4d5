"""What the binder and the controllers make of committed evictions. The tests are the scheduler."""

import asyncio
import uuid

import grpc
import pytest

from lahar.api.holds import Hold
from lahar.api.objects import key_of
from lahar.api.plans import Eviction, Plan, Verdict
from lahar.api.pods import is_terminating
from lahar.runtime.channels import CHANNEL_OPTIONS, bearer
from lahar.runtime.plan_messages import decode_verdict, encode_plan
from lahar.store.connection import Store
from lahar.store.leases import Lease
from lahar.store.snapshot import Snapshot
from lahar.v1 import binder_pb2, binder_pb2_grpc
from tests.kubernetes.deletion_gate import DeletionGate
from tests.support.objects import node, pod
from tests.support.waiting import eventually, eventually_async

SCHEDULER = "batch-scheduler"


@pytest.fixture(scope="module", autouse=True)
def no_scheduler(shared_lahar):
    """It would end the holds that it has no use for."""
    shared_lahar.kill(SCHEDULER)
    yield
    shared_lahar.start(SCHEDULER)


@pytest.fixture
def commit(shared_lahar, redis_url):
    async def view_with(evictions):
        store = await Store.open(redis_url, shared_lahar.key_prefix, is_mirror=True)
        try:
            await store.join_mirror()
            snapshot, keys = Snapshot(store), [each.pod for each in evictions]

            async def are_mirrored():
                return len(await snapshot.get_many("Pod", keys)) == len(keys)

            await eventually_async(are_mirrored)
            return await Lease(store, "proposer", "test").acquire(), await snapshot.revision()
        finally:
            await store.close()

    def commit(victims=(), **fields):
        evictions = [Eviction(key_of(each), each["metadata"]["uid"], "why") for each in victims]
        fence, revision = asyncio.run(view_with(evictions))
        request = binder_pb2.CommitRequest(
            epoch=fence.epoch, revision=revision, lease=fence.lease, fencing_token=fence.token
        )
        encode_plan(Plan(uuid.uuid4().hex, "", evictions=evictions, **fields), request.plans.add())
        token = (shared_lahar.folder / f"{SCHEDULER}.token").read_text()
        with grpc.insecure_channel(shared_lahar.address("binder"), CHANNEL_OPTIONS) as channel:
            response = binder_pb2_grpc.BinderStub(channel).Commit(
                request, metadata=bearer(token), timeout=30
            )
        assert list(map(decode_verdict, response.verdicts)) == [Verdict()]

    return commit


def running(site, *names):
    """On a node with no kubelet, where a pod that is deleted stays to be looked at."""
    site.create(node("a", labels={"lahar/simulated": "no"}))
    return site.create(*(pod(name, cpu="1m", nodeName="a") for name in names))


def leaving(site):
    return {each["metadata"]["name"] for each in site.list("Pod") if is_terminating(each)}


def test_a_refused_deletion_is_tried_again_while_others_go_on(site, commit, shared_lahar):
    def attempts(outcome):
        return shared_lahar.metric("binder", f'lahar_evictions_total{{outcome="{outcome}"}}')

    victims = running(site, "stubborn", "other")
    refused, deleted = attempts("refused"), attempts("deleted")
    with DeletionGate(site) as gate:
        gate.refuses = lambda name: name == "stubborn"
        commit(victims)
        eventually(lambda: attempts("refused") >= refused + 2 and leaving(site) == {"other"})
        assert "policy forbids it" in shared_lahar.log("binder")
        gate.refuses = lambda name: False
        eventually(lambda: attempts("deleted") == deleted + 2)
    assert leaving(site) == {"stubborn", "other"}


@pytest.mark.parametrize("is_slow_once", [False, True])
def test_deletions_that_hang_hold_up_no_other(site, commit, is_slow_once):
    names = {f"stuck-{index}" for index in range(40)}  # More than are tried at once.
    other, *stuck = running(site, "other", *names)
    with DeletionGate(site) as gate:
        gate.holds = lambda name: name in names or (is_slow_once and name not in gate.held)
        commit(stuck)
        eventually(lambda: len(gate.held) >= 32)
        commit([other])
        # Sooner than the API server gives up on the webhook.
        eventually(lambda: leaving(site) == {"other"}, timeout=25)
        gate.release()
        eventually(lambda: leaving(site) == {"other", *names})


def test_a_claimant_is_nominated_for_as_long_as_its_claim_lasts(site, commit, shared_lahar):
    def changes(to):
        return shared_lahar.metric("binder", f'lahar_hold_changes_total{{to="{to}"}}')

    (victim,), (claimant,) = running(site, "victim"), site.create(pod("claimant"))
    before, key = (changes("claim"), changes("ended")), f"{site.namespace}/gang"
    fields = {"seats": {key_of(claimant): "a"}, "victims": {key_of(victim): "uid"}}
    commit([victim], holder=key, hold=Hold(key, "uid", "default", 0, {}, is_claim=True, **fields))
    eventually(lambda: site.status("Pod", "claimant").get("nominatedNodeName") == "a")
    commit(holder=key)
    eventually(lambda: "nominatedNodeName" not in site.status("Pod", "claimant"))
    assert (changes("claim"), changes("ended")) == (before[0] + 1, before[1] + 1)
