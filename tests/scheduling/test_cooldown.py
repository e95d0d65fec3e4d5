"""The plugin cdp."""

import pytest

from lahar.api.changes import Create
from lahar.api.pods import is_terminating
from tests.support.objects import job, manifest, node, pod
from tests.support.scenario import EVICTING, Scenario, default_but, gang, plugin

CONFIG = default_but(plugin("cdp"), actions=EVICTING)
HIGH = manifest("PriorityClass", "high", value=100)
URGENT = job("urgent", priorityClassName="high")


def cooling(duration):
    return {"volcano.sh/cooldown-time": duration}


def with_cooldown(obj, duration):
    return obj | {"metadata": obj["metadata"] | {"annotations": cooling(duration)}}


def is_evicted(cluster):
    return any(map(is_terminating, cluster.pods("low")))


def assert_spared_for(cluster, seconds):
    cluster.apply(URGENT)
    cluster.advance(seconds - 1)
    assert not is_evicted(cluster)
    assert "urgent" not in cluster.placed()
    cluster.advance(2)
    assert is_evicted(cluster)


@pytest.mark.parametrize(
    "low",
    [
        pod("low", labels=cooling("2m")),
        pod("low", annotations=cooling("2m")),
        pod("low", labels=cooling("2m"), annotations=cooling("1h")),
        with_cooldown(gang("low"), "2m"),
    ],
    ids=["label", "annotation", "the label wins", "of its job"],
)
def test_a_pod_is_evicted_as_soon_as_its_cooldown_ends(low):
    cluster = Scenario(node("a", cpu=1), HIGH, low, config=CONFIG)
    cluster.advance(20)
    assert_spared_for(cluster, 100)


def test_it_counts_from_the_start_and_survives_a_restart():
    cluster = Scenario(HIGH, pod("low", labels=cooling("2m")), config=CONFIG)
    cluster.advance(500)
    cluster.apply(node("a", cpu=1))
    cluster.advance(60)
    cluster.restart_scheduler()
    assert_spared_for(cluster, 60)


def test_a_pod_that_never_tells_when_it_started_is_not_spared_for_ever():
    machine = node("a", cpu=1, labels={"lahar/local": "true"})  # No kubelet starts its pods here.
    cluster = Scenario(machine, HIGH, config=CONFIG)
    cluster.advance(500)
    cluster.write(Create(pod("low", labels=cooling("2m"), nodeName="a")))
    assert_spared_for(cluster, 120)


def test_a_pod_with_no_cooldown_or_an_unreadable_one_goes_in_place_of_one_that_cools():
    cluster = Scenario(node("a", cpu=3), HIGH, pod("plain"), config=CONFIG)
    cluster.write(Create(pod("odd", labels=cooling("soon"))))
    cluster.advance(10)
    cluster.apply(pod("low", labels=cooling("1h")))
    cluster.apply(URGENT, job("urgent-too", priorityClassName="high"))
    cluster.advance(60)
    assert cluster.placed() == {"low": 1, "urgent": 1, "urgent-too": 1}
