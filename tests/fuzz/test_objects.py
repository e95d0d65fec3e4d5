"""One malformed object never stops the rest."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lahar.api import names
from lahar.api.objects import condition_of, key_of
from lahar.api.pods import is_terminating, node_of
from lahar.display.columns import UNREADABLE, Columns
from lahar_kube_sync.differences import Differences
from lahar_kube_sync.sources import SOURCES
from tests.fuzz.mirrored import CONFIGS, Mirrored, copied
from tests.fuzz.oddities import (
    ABSENT,
    VALUES,
    altered,
    is_custom,
    made_odd,
    open_places,
    places_in,
)
from tests.fuzz.specimens import busy_cluster
from tests.support.hyperjobs import data_claim, data_source
from tests.support.objects import job, manifest, node, pod, pod_group, queue, task

_SOURCES = {source.kind: source for source in SOURCES}


@cache
def _busy():
    cluster = busy_cluster()
    return cluster.objects(), cluster.now


def busy(config=CONFIGS[0]):
    objects, now = _busy()
    return Mirrored(objects, config, now)


@cache
def _open_places():
    return open_places(_busy()[0])


@settings(max_examples=settings().max_examples // 25)
@given(st.randoms(use_true_random=True), st.sampled_from(CONFIGS))
def test_healthy_work_runs_beside_any_odd_objects(chance, config):
    cluster = busy(config)
    for _ in range(25):
        valid, odd = made_odd(chance, _busy()[0], _open_places())
        if chance.random() < 0.3:
            cluster.remove(valid)
        cluster.put(odd)
        cluster.advance(chance.choice([0, 1, 40]))
        if chance.random() < 0.7:
            cluster.put(valid)
            assert (valid["kind"], key_of(valid)) not in cluster.invalid
    if chance.random() < 0.5:
        cluster.restart()
    cluster.look_at_everything()
    assert cluster.runs_healthy_work()


@given(st.randoms(use_true_random=True))
def test_kube_sync_takes_even_what_no_api_server_would_hold(chance):
    for obj in chance.sample([each for each in _busy()[0] if len(each) > 3], 5):
        odd = altered(obj, chance.choice(places_in(obj)), chance.choice(VALUES))
        write = Differences(_SOURCES[obj["kind"]], {}).changed(copied(odd))
        is_live = obj["kind"] == "Pod" and node_of(obj) and obj["status"]["phase"] == "Running"
        if is_live and isinstance(odd.get("spec"), dict) and node_of(odd) == node_of(obj):
            has_ended = "Failed" in str(odd.get("status"))
            assert write.fields["node"] == node_of(obj)
            assert "entry" in write.fields or has_ended


def test_nothing_that_lahar_writes_or_admits_is_set_aside():
    cluster = busy()
    cluster.advance(3600)
    assert cluster.invalid == {}
    for obj in (each for each in cluster.objects() if is_custom(each["kind"])):
        assert UNREADABLE not in Columns(obj["kind"], wide=True).row(obj)


def running(*objects):
    cluster = Mirrored([])
    cluster.create(queue("default"), node("a", cpu=4), *objects)
    cluster.advance(1)
    return cluster


def test_an_unreadable_pod_keeps_all_of_its_node_until_it_is_corrected():
    cluster = running(pod("resident", cpu=1))
    resident = cluster.get("Pod", "resident")

    cluster.put(altered(resident, ("spec", "containers", 0, "resources"), "much"))
    cluster.create(node("b", cpu=1), pod("small", cpu=1), pod("large", cpu=2))
    cluster.advance(1)
    assert list(cluster.invalid) == [("Pod", "default/resident")]
    assert [node_of(cluster.get("Pod", name)) for name in ("small", "large")] == ["b", ""]

    cluster.put(resident)
    cluster.advance(1)
    assert node_of(cluster.get("Pod", "large")) == "a"
    assert not cluster.invalid


def test_an_unreadable_pod_that_waits_says_why():
    cluster = running(altered(pod("odd"), ("spec", "containers", 0, "resources"), "much"))

    told = condition_of(cluster.get("Pod", "odd")["status"], "PodScheduled")
    assert "its pods are invalid: Lahar cannot read it" in told["message"]


def test_an_unreadable_node_takes_no_pods_until_it_is_corrected():
    cluster = running()
    valid = cluster.get("Node", "a")

    cluster.put(altered(valid, ("status", "allocatable", "cpu"), "plenty"))
    cluster.create(pod("p"))
    cluster.advance(1)
    assert "'plenty' is not a quantity" in cluster.invalid["Node", "a"]
    assert not node_of(cluster.get("Pod", "p"))

    cluster.put(valid)
    cluster.advance(1)
    assert node_of(cluster.get("Pod", "p")) == "a"


def test_the_pods_of_an_invalid_pod_group_stay_charged_to_its_queue():
    cluster = running(queue("team", capability={"cpu": "1"}), pod_group("g", 1, "team"))
    cluster.create(pod("member", "g"))
    cluster.advance(1)

    cluster.put(altered(cluster.get("PodGroup", "g"), ("spec", "minMember"), "all"))
    cluster.create(job("next", queue="team"))
    cluster.advance(1)

    assert "spec.minMember: must be a whole number" in cluster.invalid["PodGroup", "default/g"]
    assert [key_of(each) for each in cluster.objects() if "nodeName" in each.get("spec", ())] == [
        "default/member"
    ]


def test_an_invalid_queue_loses_no_pod_to_reclaim():
    guarded = queue("team", guarantee={"resource": {"cpu": "4"}}, reclaimable=False)
    cluster = running(guarded, job("first", task(replicas=4, cpu=1), queue="team", minAvailable=1))
    before = _placed(cluster)

    cluster.put(altered(cluster.get("Queue", "team"), ("spec", "capability"), {"memory": "-1"}))
    cluster.create(job("rival", task(cpu=1)))
    cluster.advance(5)

    assert list(cluster.invalid) == [("Queue", "team")]
    assert len(before) == 4 and _placed(cluster) == before


@pytest.mark.parametrize(
    ("kind", "name", "place"),
    [("PodGroup", "g", ("minMember",)), ("Pod", "a", ("containers", 0, "resources"))],
)
def test_what_cannot_be_read_is_not_preempted(kind, name, place):
    members = (pod(each, "g", cpu=2) for each in "ab")
    cluster = running(manifest("PriorityClass", "high", value=9), pod_group("g", 2), *members)
    before = _placed(cluster)

    cluster.put(altered(cluster.get(kind, name), ("spec", *place), "odd"))
    cluster.create(job("rival", task(cpu=1), priorityClassName="high"))
    cluster.advance(5)

    assert list(cluster.invalid) == [(kind, f"default/{name}")]
    assert len(before) == 2 and _placed(cluster) == before


def _placed(cluster):
    pods = cluster.server.objects["Pod"].values()
    return {each["metadata"]["uid"] for each in pods if node_of(each) and not is_terminating(each)}


def test_an_invalid_claim_does_not_spend_its_data_source():
    where = {"attributes": {"branch": "main"}}
    source = data_source("source", "sales", ["east"], reclaimPolicy="Delete", **where)
    cluster = running(source, data_claim("claim", "sales", "train", **where))
    assert cluster.get("DataSource", "source")["status"]["boundClaims"] == 1

    claim = cluster.get("DataSourceClaim", "claim")
    cluster.put(altered(claim, ("spec", "workload", "namespace"), "another"))
    cluster.advance(5)

    assert list(cluster.invalid) == [("DataSourceClaim", "default/claim")]
    assert cluster.get("DataSource", "source")


def test_a_finished_job_with_a_bad_time_in_its_status_does_not_run_again():
    cluster = running(job("done", task(run_for="1s")))
    cluster.advance(5)
    cluster.remove(cluster.get("Pod", "done-w-0"))

    cluster.put(altered(cluster.get("Job", "done"), ("status", "state", "lastTransitionTime"), "?"))
    assert "status.state.lastTransitionTime: '?' is not a time" in cluster.invalid.popitem()[1]
    cluster.restart()
    cluster.advance(5)

    assert cluster.get("Job", "done")["status"]["state"]["phase"] == "Completed"
    assert not cluster.get("Pod", "done-w-0")


@pytest.mark.parametrize("fields", [{"weight": 0}, {"dequeueStrategy": "new"}, {"later": [1]}])
def test_a_queue_of_another_release_still_takes_work(fields):
    cluster = running(queue("other", **fields), job("j", queue="other"))

    assert node_of(cluster.get("Pod", "j-w-0"))
    assert not cluster.invalid


@pytest.mark.parametrize(
    ("kind", "name", "place", "value"),
    [
        ("Pod", "pinned", ("status", "startTime"), "0000-01-01T00:00:00Z"),
        ("Pod", "running-w-0", ("status",), {}),
        ("Pod", "pinned", ("metadata", "annotations", names.TASK_PRIORITY), "9" * 19),
        ("Pod", "waiting-agent", ("metadata", "annotations"), {names.GROUP_NAME: "absent"}),
        ("NodeShard", "volcano", ("spec",), ABSENT),
        ("HyperJob", "placed", ("status", "dispatch", "parts", 0, "stage"), "Later"),
        ("HyperJob", "placed", ("status", "dispatch", "parts", 0, "number"), ABSENT),
        ("ColocationConfiguration", "qos", ("status", "conditions", 0, "type"), ABSENT),
    ],
)
def test_what_once_stopped_a_service(kind, name, place, value):
    objects, now = _busy()
    (valid,) = (e for e in objects if (e["kind"], e["metadata"]["name"]) == (kind, name))
    odd = altered(valid, place, value)
    cluster = Mirrored([odd if each is valid else each for each in objects], now=now)

    cluster.advance(60)

    assert cluster.runs_healthy_work()


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("dispatch", "parts", 0, "replicatedJob"), "unknown"),
        (("replicatedJobsStatus", 0, "jobStates", "placed-t-0", "phase"), ABSENT),
    ],
)
def test_a_hyperjob_with_a_garbled_status_stops_nothing(place, value):
    cluster = busy()
    cluster.put(altered(cluster.get("HyperJob", "placed"), ("status", *place), value))
    cluster.advance(5)
    assert cluster.runs_healthy_work()
