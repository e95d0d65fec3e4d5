"""Jobs through `lahar up`, on nodes that the tests themselves register."""

import pytest

from lahar.api.evictions import eviction_cause
from lahar.api.manifests import read_manifests
from lahar.api.names import JOB_NAME
from lahar.api.pods import is_terminating, node_of, phase_of
from lahar.promises import KINDS_CHECKED, check_snapshot
from lahar.scheduling.config import DEFAULT_CONFIG
from tests.scheduling.topology.network import hard, in_partitions, network
from tests.support.objects import job, node, task
from tests.support.stack import Stack
from tests.support.waiting import eventually

IMPATIENT_GANG = b"{name: gang, arguments: {gang.release-after: 1s}}"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    config = home / "scheduler.conf"
    config.write_bytes(DEFAULT_CONFIG.replace(b"{name: gang}", IMPATIENT_GANG))
    with Stack(home, "--simulated-nodes", 1, "--config", config) as stack:
        stack.client.delete("node", "sim-00000")
        yield stack


@pytest.fixture
def client(stack):
    """Of a cluster that is empty before each test."""
    client = stack.client
    yield client
    for kind in ("job", "node", "hypernode"):
        for obj in client.list(kind):
            client.delete(kind, obj["metadata"]["name"])
    eventually(lambda: not client.list("pods") and not client.list("podgroups"))


def pods_of(client, name):
    return client.list("pods", selector=f"{JOB_NAME}={name}")


def assert_b_waits(client, shared, scenario, why):
    """Start the scenario's job `a`, and then submit its job `b`."""
    path = shared / "scenarios/core" / scenario
    *first, last = (each.object for each in read_manifests(path.read_bytes(), scenario))
    client.apply(*first)
    client.wait("job", "a", "Running", timeout=30)
    client.apply(last)

    eventually(lambda: why in client.explain("job", "b").message)
    assert not any(map(node_of, pods_of(client, "b")))
    assert check_snapshot(obj for kind in KINDS_CHECKED for obj in client.list(kind)) == []


def test_a_job_waits_for_its_queues_capability(client, shared):
    assert_b_waits(client, shared, "capability.yaml", "reach cpu 19, and its capability is 10")


def test_an_init_container_counts(client, shared):
    assert_b_waits(client, shared, "init-container.yaml", "too little cpu")


def test_the_second_gang_starts_whole_when_the_first_has_gone(client, shared):
    assert_b_waits(client, shared, "two-gangs.yaml", "can take 2 now")
    client.delete("job", "a")
    client.wait("job", "b", "Running", timeout=30)
    assert [phase_of(each) for each in pods_of(client, "b")] == ["Running"] * 6


def test_a_job_in_partitions_waits_for_hypernodes_and_then_takes_a_rack_for_each(client):
    objects = network(spines=1, racks=3, nodes=2)
    client.apply(*(each for each in objects if each["kind"] == "Node"))
    client.apply(job("llm", in_partitions("w", 2, 2, hard("rack")), networkTopology=hard(2)))
    eventually(lambda: client.explain("job", "llm").reason == "NetworkTopology")

    client.apply(*(each for each in objects if each["kind"] == "HyperNode"))
    client.wait("job", "llm", "Running", timeout=30)
    pods = sorted(pods_of(client, "llm"), key=lambda pod: pod["metadata"]["name"])
    first, second, third, fourth = (node_of(pod)[:3] for pod in pods)
    assert first == second != third == fourth


def test_a_gang_that_cannot_be_healed_is_released_with_its_cause(client):
    # With a long grace period, the evicted pod stays to be looked at.
    workers = task(replicas=2, cpu=2, terminationGracePeriodSeconds=600)
    client.apply(node("kept", cpu=2), node("lost", cpu=2), job("train", workers))
    client.wait("job", "train", "Running", timeout=30)
    client.delete("node", "lost")

    (survivor,) = eventually(
        lambda: [p for p in pods_of(client, "train") if node_of(p) == "kept" and is_terminating(p)]
    )
    cause = eviction_cause(survivor)
    assert cause.startswith("its gang default/train-") and cause.endswith("short by 1 pod for 1s")
    (event,) = eventually(lambda: client.list("events"))
    assert (event["involvedObject"]["kind"], event["involvedObject"]["name"]) == ("Job", "train")
    assert (event["reason"], event["message"]) == ("Evict", f"evicted 1 of its pods: {cause}")

    client.delete("pod", survivor["metadata"]["name"], grace_period=0)
    client.apply(node("new", cpu=2))
    eventually(lambda: sorted(map(node_of, pods_of(client, "train"))) == ["kept", "new"])
