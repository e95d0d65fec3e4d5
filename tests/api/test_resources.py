from lahar.api.resources import (
    MAX_NODE_AMOUNT,
    amounts_of,
    is_extended,
    node_allocatable,
    pod_request,
    quantities_of,
)


def asks(cpu, **others):
    return {"resources": {"requests": {"cpu": str(cpu), **others}}}


def sidecar(cpu):
    return asks(cpu) | {"restartPolicy": "Always"}


def cpus(*containers, init=(), **spec):
    return pod_request({"containers": containers, "initContainers": init, **spec})["cpu"] / 1000


def test_containers_add_up_and_the_pod_takes_one_slot():
    request = pod_request({"containers": [asks("500m", memory="1Ki"), asks(1), {}]})
    assert request == {"cpu": 1500, "memory": 1024, "pods": 1}


def test_a_limit_stands_for_a_missing_request_but_not_for_a_zero_one():
    resources = {"limits": {"cpu": "2", "memory": "5"}, "requests": {"cpu": "0"}}
    assert pod_request({"containers": [{"resources": resources}]}) == {"memory": 5, "pods": 1}


def test_init_containers_count_by_their_peak_in_each_resource():
    spec = {"containers": [asks(2, memory="1")], "initContainers": [asks(6), asks(1, memory="9")]}
    assert pod_request(spec) == {"cpu": 6000, "memory": 9, "pods": 1}


def test_a_sidecar_runs_beside_the_containers_and_later_init_containers():
    assert cpus(asks(2), init=[sidecar(1)]) == 3
    assert cpus(asks(2), init=[sidecar(1), asks(6)]) == 7
    assert cpus(asks(2), init=[asks(6), sidecar(1)]) == 6


def test_overhead_comes_on_top():
    assert cpus(asks(2), init=[asks(6)], overhead={"cpu": "250m"}) == 6.25
    assert cpus(asks(2), overhead={"cpu": "1"}, **asks(4)) == 5


def test_pod_level_requests_replace_only_what_they_name():
    spec = {"containers": [asks(1, memory="7")], **asks(4)}
    assert pod_request(spec) == {"cpu": 4000, "memory": 7, "pods": 1}


def test_a_pod_level_limit_counts_only_if_no_container_asks():
    assert cpus({}, resources={"limits": {"cpu": "4"}}) == 4
    assert cpus(asks(1), resources={"limits": {"cpu": "4"}}) == 1


def test_amounts_are_rounded_up():
    assert amounts_of({"cpu": "100u", "memory": "100m"}) == {"cpu": 1, "memory": 1}


def test_an_enormous_request_fits_not_even_an_enormous_node():
    node = node_allocatable({"status": {"capacity": {"memory": "8Ei"}}})
    assert node == {"memory": MAX_NODE_AMOUNT}
    assert pod_request({"containers": [asks(1, memory="8Ei")]})["memory"] > MAX_NODE_AMOUNT


def test_amounts_are_shown_in_their_usual_units():
    quantities = {"cpu": "1500m", "memory": "2Gi", "nvidia.com/gpu": "1024"}
    assert quantities_of(amounts_of(quantities)) == quantities


def test_only_resources_of_other_domains_are_extended():
    names = ["cpu", "hugepages-2Mi", "kubernetes.io/batch-cpu", "nvidia.com/gpu"]
    assert list(filter(is_extended, names)) == ["nvidia.com/gpu"]
