"""Requests, stored agent pods and a job vie for the same cards."""

from lahar.api.devices.families import shares_of
from lahar.client import AgentPod
from tests.agents.support import nodes_of_pods, violations
from tests.support.devices import A100, GEOMETRIES, MEMORY, device_config, vgpu, vgpu_node
from tests.support.objects import agent_pod, job, pod, task
from tests.support.waiting import eventually


def test_both_schedulers_fill_the_cards_and_a_freed_share_goes_to_one_who_waits(client, namespace):
    def cards():
        pods = client.list("pods", namespace=namespace)
        return sorted(share.card for each in pods for share in shares_of(each))

    only = {"kubernetes.io/hostname": namespace}
    half = vgpu(500) | {"nodeSelector": only}
    client.apply(vgpu_node(namespace, 1000, 1000))
    asked = AgentPod(image="sandbox", resources={MEMORY: 500}, node_selector=only)
    first = client.place(asked, namespace=namespace)
    assert len(cards()) == 1

    client.apply(
        job("train", task(replicas=3, minimum=1, **half), namespace=namespace),
        *(agent_pod(f"stored-{n}", namespace=namespace, **half) for n in range(2)),
    )
    full = [f"{namespace}-{card}" for card in (0, 0, 1, 1)]
    eventually(lambda: cards() == full and len(nodes_of_pods(client, namespace)) == 6)
    client.delete("pod", first.name, namespace=namespace, grace_period=0)
    eventually(lambda: first.name not in nodes_of_pods(client, namespace) and cards() == full)
    assert violations(client) == []


def test_the_device_config_reaches_both_running_schedulers(client, namespace):
    def pieces():
        pods = client.list("pods", namespace=namespace)
        return sorted(share.piece for each in pods for share in shares_of(each))

    small = vgpu(100) | {"nodeSelector": {"kubernetes.io/hostname": namespace}}
    waiting = (
        pod("batch", namespace=namespace, **small),
        agent_pod("agent", namespace=namespace, **small),
    )
    client.apply(vgpu_node(namespace, 40960, model=A100, mode="mig"), *waiting)
    client.apply(device_config(GEOMETRIES))
    eventually(lambda: pieces() == ["0", "1"])
    client.apply(*waiting)
    assert pieces() == ["0", "1"]
