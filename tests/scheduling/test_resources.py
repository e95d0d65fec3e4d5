import pytest

from tests.support.objects import host_port, node, pod, queue
from tests.support.scenario import Scenario, elastic, gang, only


def container(name, cpu, **fields):
    return {"name": name, "image": "busybox", "resources": {"requests": {"cpu": cpu}}, **fields}


def asking(**resources):
    return {"resources": resources}


@pytest.mark.parametrize("size", [{"cpu": 5}, {"memory": "33Gi"}, {"gpus": 3}], ids=str)
def test_a_pod_waits_for_any_resource_and_starts_when_it_is_freed(size):
    cluster = Scenario(node("a", gpus=4), gang("first", run_for="1m", **size), gang("next", **size))
    assert cluster.placed() == {"first": 1}
    cluster.advance(60)
    assert cluster.placed() == {"next": 1}


def test_a_node_is_filled_to_the_last_millicore_and_byte():
    cluster = Scenario(node("a", cpu=1, memory="1Gi"), pod("most", cpu="999m", memory=2**30 - 1))
    cluster.apply(pod("cpu", cpu="2m"), pod("memory", cpu="1m", memory=2))
    cluster.apply(pod("rest", cpu="1m", memory=1))
    assert cluster.placed() == {"most": 1, "rest": 1}


def test_a_gang_starts_when_a_device_plugin_offers_its_extended_resource():
    fpga = asking(limits={"example.com/fpga": "1"})
    cluster = Scenario(node("a"), node("b"), gang("train", 2, container=fpga))
    cluster.apply(node("b", extra={"example.com/fpga": 1}))
    assert cluster.placed() == {}
    cluster.apply(node("b", extra={"example.com/fpga": 2}))
    assert cluster.nodes_of("train") == ["b", "b"]


def test_free_room_on_two_nodes_does_not_add_up_for_one_pod():
    cluster = Scenario(node("a", cpu=4), node("b", cpu=4), gang("halves", 2, cpu=3))
    cluster.apply(pod("wide", cpu=2))
    assert cluster.placed() == {"halves": 2}


def test_a_node_takes_no_more_pods_than_it_has_slots_for():
    cluster = Scenario(node("a", pods=3), gang("first", 2, run_for="1m"), gang("next", 2))
    assert cluster.placed() == {"first": 2}
    cluster.advance(60)
    assert cluster.placed() == {"next": 2}


@pytest.mark.parametrize(
    "spec",
    [
        {"cpu": 1, "initContainers": [container("init", "6")]},
        {"cpu": 4, "initContainers": [container("proxy", "2", restartPolicy="Always")]},
        {"initContainers": [container("proxy", "2", restartPolicy="Always"), container("i", "4")]},
        {"initContainers": [container("i", "6"), container("proxy", "2", restartPolicy="Always")]},
        {"cpu": 5, "overhead": {"cpu": "1"}},
        {"cpu": 1, "resources": {"requests": {"cpu": "6"}}},
        {"container": asking(limits={"cpu": "6"})},
    ],
    ids=["init", "sidecar", "init after sidecar", "init before it", "overhead", "pod", "limit"],
)
def test_the_kubelets_formula_holds_for_fit_quota_and_status_alike(spec):
    cluster = Scenario(node("a", cpu=8), queue("q"), gang("six", queue="q", **spec))
    cluster.apply(elastic("filler", 8))
    assert cluster.placed() == {"six": 1, "filler": 2}
    assert cluster.get("Queue", "q")["status"]["allocated"]["cpu"] == "6"
    assert cluster.group("six")["spec"]["minResources"]["cpu"] == "6"


def test_another_schedulers_pod_counts_on_its_node_but_in_no_queue():
    foreign = pod("foreign", cpu=6, schedulerName="default-scheduler", nodeName="a")
    cluster = Scenario(node("a", cpu=8), foreign, elastic("filler", 8))
    assert cluster.placed() == {"foreign": 1, "filler": 2}
    assert cluster.get("Queue", "default")["status"]["allocated"]["cpu"] == "2"


def test_a_pod_holds_its_room_until_its_grace_period_is_over():
    cluster = Scenario(node("a"), pod("old", cpu=8, terminationGracePeriodSeconds=20))
    cluster.apply(gang("next"))
    cluster.write(cluster.deletion("Pod", "old"))
    cluster.advance(19)
    assert cluster.placed() == {}
    cluster.advance(1)
    assert cluster.placed() == {"next": 1}


def test_a_node_that_shrinks_keeps_its_pods_and_takes_no_more():
    cluster = Scenario(node("a", cpu=8), gang("first", 6))
    cluster.apply(node("a", cpu=4), gang("next"))
    assert cluster.placed() == {"first": 6}


def test_pods_with_one_host_port_get_a_node_each_and_wait_for_the_port():
    web = gang("web", 2, container=host_port(80), run_for="1m")
    cluster = Scenario(node("a"), node("b"), web, gang("next", container=host_port(80)))
    assert (cluster.nodes_of("web"), cluster.nodes_of("next")) == (["a", "b"], [])
    assert cluster.why("next").rejected_nodes == {"host port in use": 2}
    cluster.advance(60)
    assert cluster.placed() == {"next": 1}


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        (host_port(80), host_port(81), False),
        (host_port(80), {"ports": [{"containerPort": 80}]}, False),
        (
            host_port(80),
            {"ports": [{"containerPort": 1, "hostPort": 80, "protocol": "UDP"}]},
            False,
        ),
        (host_port(80, "127.0.0.1"), host_port(80, "127.0.0.2"), False),
        (host_port(80, "127.0.0.1"), host_port(80, "127.0.0.1"), True),
        (host_port(80, "127.0.0.1"), host_port(80), True),
        (host_port(80), host_port(80, "127.0.0.1"), True),
    ],
)
def test_host_ports_clash_by_number_protocol_and_address(first, second, clash):
    cluster = Scenario(node("a"), pod("first", container=first), pod("second", container=second))
    assert cluster.nodes_of("second") == ([] if clash else ["a"])


def test_on_the_host_network_a_container_port_is_a_host_port():
    on_host = pod("second", hostNetwork=True, container={"ports": [{"containerPort": 80}]})
    cluster = Scenario(node("a"), pod("first", container=host_port(80)), on_host)
    assert cluster.placed() == {"first": 1}


def test_no_config_lets_a_node_a_port_or_a_capability_be_overbooked():
    cluster = Scenario(
        node("a", cpu=8),
        queue("q", capability={"cpu": "2"}),
        elastic("capped", 4, queue="q"),
        elastic("web", 2, container=host_port(80)),
        config=only(),
    )
    cluster.apply(elastic("filler", 8))
    assert cluster.placed() == {"capped": 2, "web": 1, "filler": 5}
