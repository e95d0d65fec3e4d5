"""Bindings that the API server refuses, and members that go before they are bound."""

import pytest

from lahar.api.objects import condition_of
from tests.support.binding_gate import BindingGate
from tests.support.objects import job, node, pod, pod_group, task
from tests.support.waiting import eventually


@pytest.fixture
def gate(site):
    with BindingGate(site) as gate:
        yield gate


@pytest.mark.parametrize("code", [403, 503])
def test_a_job_whose_binding_is_always_refused_says_so_and_the_next_gets_the_gpu(site, gate, code):
    gate.refusal_code = code
    gate.refuses = lambda name: name.startswith("oldest")
    site.apply(node("a", gpus=1), job("oldest", task(gpus=1)))
    eventually(lambda: "policy forbids it" in site.why_unscheduled("oldest-w-0")["message"])
    assert site.why_unscheduled("oldest-w-0")["reason"] == "SchedulerError"
    site.apply(job("next", task(gpus=1, run_for="0s")))
    eventually(lambda: site.job_state("next").get("phase") == "Completed")

    gate.refuses = lambda name: False
    eventually(lambda: site.job_state("oldest")["phase"] == "Running")


def test_a_gang_with_a_member_that_never_binds_is_not_running_and_is_released(site, gate):
    gate.refuses = lambda name: name == "w-2"
    members = (pod(f"w-{n}", "gang", terminationGracePeriodSeconds=1) for n in range(3))
    site.apply(node("a"), pod_group("gang", 3), *members)
    eventually(lambda: site.placements().keys() == {"w-0", "w-1"})

    def is_reported():
        status = site.status("PodGroup", "gang")
        assert status.get("phase") != "Running"
        return "policy forbids it" in (condition_of(status, "Unschedulable") or {}).get(
            "message", ""
        )

    eventually(is_reported)
    eventually(lambda: site.placements() == {})
    (eviction,) = eventually(lambda: site.events("w-0", "Evict"))
    assert "has been short by 1 pod" in eviction["message"]


def test_a_member_deleted_while_its_binding_is_on_its_way_is_replaced(site, gate):
    gate.holds = lambda name: name == "train-w-1"
    site.apply(node("a", gpus=2), job("train", task("w", 2, gpus=1)))
    eventually(lambda: gate.held)
    gate.stop_holding()
    site.apply(job("rival", task(gpus=1)))
    site.remove("Pod", "train-w-1")
    eventually(lambda: site.job_state("train")["phase"] == "Running")
    assert site.placements().keys() == {"train-w-0", "train-w-1"}


def test_a_pod_that_is_labelled_while_its_binding_is_on_its_way_is_bound_all_the_same(site, gate):
    gate.holds = lambda name: True
    site.apply(node("a"), pod("solo"))
    eventually(lambda: gate.held)
    site.patch("Pod", "solo", {"metadata": {"labels": {"touched": "yes"}}})
    gate.release()
    eventually(lambda: site.placements() == {"solo": "a"})
