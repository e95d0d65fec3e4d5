"""Each of Volcano's hooks, against a real HTTP server."""

import pytest

from lahar.api.manifests import Manifest
from lahar.scheduling.waits import Reason
from lahar.simulation.simulate import simulate
from tests.extender.support import config_for, only_on
from tests.support.objects import host_port, job, manifest, node, pod, queue, task
from tests.support.scenario import EVICTING, Scenario, gang

GPU = "nvidia.com/gpu"


def test_predicate_decides_among_the_nodes_that_could_take_the_pod(server):
    server.answers = {"predicate": only_on("c")}
    unfit = [node("small", cpu=1), node("cordoned", unschedulable=True), node("taken")]
    on_port = {"container": host_port(80)}
    cluster = Scenario(
        *unfit,
        pod("there", nodeName="taken", **on_port),
        *(node("b"), node("c")),
        gang("train", cpu=2, **on_port),
        config=config_for(server),
    )
    assert cluster.nodes_of("train") == ["c"]
    assert sorted(each["node"]["Name"] for each in server.asked("predicate")) == ["b", "c"]


def test_tasks_and_nodes_have_volcanos_fields_and_units(server):
    server.answers = {"predicate": {}}
    cluster = Scenario(node("a", gpus=8), pod("old", cpu=3), config=config_for(server))
    cluster.apply(gang("train", 2, cpu="500m", memory="1Ki", gpus=2))
    _, first, second = server.asked("predicate")

    asked, where = first["task"], first["node"]
    assert (asked["Name"], asked["TaskRole"], asked["Status"]) == ("train-w-0", "w", 1)
    assert asked["UID"] == cluster.get("Pod", "train-w-0")["metadata"]["uid"]
    assert asked["Job"] == "default/" + cluster.group("train")["metadata"]["name"]
    assert asked["Pod"]["spec"]["containers"][0]["image"] == "busybox"
    request = asked["Resreq"]
    assert (request["MilliCPU"], request["Memory"]) == (500, 1024)
    assert request["ScalarResources"] == {GPU: 2000, "pods": 1}
    assert where["Node"]["metadata"]["name"] == "a"
    assert (where["Used"]["MilliCPU"], where["Idle"]["MilliCPU"]) == (3000, 5000)
    assert [(key, each["NodeName"]) for key, each in where["Tasks"].items()] == [
        ("default/old", "a")
    ]
    assert second["node"]["Idle"]["ScalarResources"][GPU] == 6000
    assert second["node"]["Tasks"]["default/train-w-0"] == asked | {"Status": 2, "NodeName": "a"}


def test_a_gang_that_predicate_refuses_is_told_why_and_starts_once_it_relents(server):
    server.answers = {"predicate": only_on()}
    cluster = Scenario(node("a"), node("b"), gang("train", 2), config=config_for(server))
    assert len(server.asked("predicate")) == 2
    assert cluster.why("train").rejected_nodes == {"refused by the extender: no licence": 2}

    server.answers["predicate"] = only_on("b")
    cluster.advance(2)
    assert cluster.nodes_of("train") == ["b", "b"]


def test_a_cause_for_each_node_makes_no_endless_message(server):
    server.answers = {"predicate": lambda request: {"status": request["node"]["Name"] * 500}}
    nodes = [node(f"n{number}") for number in range(30)]
    wait = Scenario(*nodes, gang("train"), config=config_for(server)).why("train")
    assert sum(wait.rejected_nodes.values()) == 30
    assert len(wait.message) < 2500


@pytest.mark.parametrize("ignorable", [False, True])
def test_prioritize_adds_to_the_scores_of_the_nodes_that_predicate_left(server, ignorable):
    scores = {"nodeScore": {"a": 900, "c": 50, "unheard-of": 1}}
    server.answers = {"predicate": only_on("b", "c"), "prioritize": scores}
    config = config_for(server, ignorable=ignorable)
    cluster = Scenario(node("a"), node("b"), node("c"), gang("train"), config=config)
    assert cluster.nodes_of("train") == ["c"]
    (request,) = server.asked("prioritize")
    assert [each["Name"] for each in request["nodes"]] == ["b", "c"]


def test_only_pods_with_managed_resources_are_its_business(server):
    server.answers = {"predicate": only_on("b"), "allocateFunc": {}}
    config = config_for(server, managedResources=[GPU])
    nodes = node("a", gpus=8), node("b", gpus=8)
    cluster = Scenario(*nodes, gang("plain"), gang("train", gpus=1), config=config)
    assert (cluster.nodes_of("plain"), cluster.nodes_of("train")) == (["a"], ["b"])
    assert {request["task"]["Name"] for _, request in server.requests} == {"train-w-0"}


def test_job_enqueueable_judges_each_of_two_like_jobs(server):
    barred = {"first"}

    def vote(request):
        owner = request["job"]["PodGroup"]["metadata"]["ownerReferences"][0]
        return {"status": -1 if owner["name"] in barred else 0}

    server.answers = {"jobEnqueueable": vote}
    cluster = Scenario(node("a"), gang("first"), gang("second"), config=config_for(server))
    assert cluster.placed() == {"second": 1} and not cluster.pods("first")
    assert cluster.conditions("first")["Unschedulable"]["reason"] == Reason.EXTENDER

    barred.clear()
    cluster.advance(2)
    assert cluster.placed() == {"first": 1, "second": 1}


def test_job_ready_sees_the_pods_that_would_start_as_allocated(server):
    def is_ready(request):
        return {"status": len(request["job"]["TaskStatusIndex"]["2"]) >= 3}

    server.answers = {"jobReady": is_ready}
    work = gang("pair", 2), gang("trio", 3), pod("lone")
    cluster = Scenario(node("a"), *work, config=config_for(server))
    assert cluster.placed() == {"trio": 3}
    assert cluster.why("pair").message == "the extender finds it not ready to start"
    minimums = {each["job"]["PodGroup"]["spec"]["minMember"] for each in server.asked("jobReady")}
    assert minimums == {1, 2, 3}


def test_an_overused_queue_starts_nothing_until_it_no_longer_is(server):
    server.answers = {"queueOverused": lambda r: {"overused": r["queue"]["Name"] == "greedy"}}
    work = gang("more", queue="greedy"), gang("other")
    cluster = Scenario(node("a"), queue("greedy"), *work, config=config_for(server))
    assert cluster.placed() == {"other": 1}
    assert cluster.why("more").message == "the extender finds the queue greedy overused"

    server.answers["queueOverused"] = {"Overused": False}
    cluster.advance(2)
    assert cluster.placed() == {"other": 1, "more": 1}


def test_it_is_told_once_of_each_pod_that_gets_room_and_that_gives_it_up(server):
    server.answers = {"allocateFunc": {}, "deallocateFunc": {}}
    work = gang("brief", run_for="10s"), gang("lasting"), gang("too-large", 2, cpu=6)
    cluster = Scenario(node("a"), *work, config=config_for(server))
    cluster.restart_scheduler()
    cluster.advance(11)
    cluster.delete("Job", "lasting")
    assert [(hook, r["task"]["Name"], r["task"]["NodeName"]) for hook, r in server.requests] == [
        ("allocateFunc", "brief-w-0", "a"),
        ("allocateFunc", "lasting-w-0", "a"),
        ("deallocateFunc", "brief-w-0", "a"),
        ("deallocateFunc", "lasting-w-0", "a"),
    ]


def test_a_session_surrounds_the_questions_and_an_idle_cycle_has_none(server):
    server.answers = {"onSessionOpen": {}, "predicate": {}, "onSessionClose": {}}
    zoned = node("a", labels={"volcano.sh/revocable-zone": "night"})
    cluster = Scenario(zoned, config=config_for(server))
    assert server.requests == []

    cluster.apply(gang("train"))
    cluster.apply(node("b"))
    assert [hook for hook, _ in server.requests] == ["onSessionOpen", "predicate", "onSessionClose"]
    (session,), (question,) = server.asked("onSessionOpen"), server.asked("predicate")
    asked = question["task"]
    assert session["Jobs"][asked["Job"]]["Tasks"] == {asked["UID"]: asked}
    assert list(session["Nodes"]) == session["NodeList"] == list(session["RevocableNodes"]) == ["a"]
    assert session["Queues"]["default"]["Weight"] == 1
    assert session["NamespaceInfo"] == {"default": {"Name": "default"}}


def crowded(config, hook):
    """A full node, and then a job that may evict for its priority or for its queue's share."""
    urgent = manifest("PriorityClass", "urgent", value=100)
    cluster = Scenario(
        node("a", cpu=2), urgent, queue("other"), gang("x"), gang("y"), config=config
    )
    ground = {"priorityClassName": "urgent"} if hook == "preemptable" else {"queue": "other"}
    cluster.apply(job("claimant", task(), **ground))
    cluster.advance(60)
    return cluster


@pytest.mark.parametrize("hook", ["preemptable", "reclaimable"])
@pytest.mark.parametrize(("allowed", "spared"), ["xy", "yx"])
def test_only_victims_that_it_lists_are_evicted(server, hook, allowed, spared):
    def choose(request):
        assert request["evictor"]["Name"] == "claimant-w-0"
        return {"status": 1, "victims": [t for t in request["evictees"] if t["Name"][0] == allowed]}

    server.answers = {hook: choose}
    assert crowded(config_for(server, EVICTING), hook).placed() == {"claimant": 1, spared: 1}


@pytest.mark.parametrize(
    ("answer", "ignorable", "starts"),
    [
        ({"status": 0}, False, True),
        ({"status": -1}, True, False),
        ([], False, False),
        ([], True, True),
    ],
    ids=["abstains", "rejects", "fails", "fails-but-ignorable"],
)
def test_a_vote_on_victims(server, answer, ignorable, starts):
    server.answers = {"preemptable": answer}
    cluster = crowded(config_for(server, EVICTING, ignorable=ignorable), "preemptable")
    assert ("claimant" in cluster.placed()) == starts and len(cluster.placed()) == 2


def test_a_claimant_whose_victims_were_refused_is_tried_again(server):
    server.answers = {"preemptable": {"status": -1}}
    cluster = crowded(config_for(server, EVICTING), "preemptable")
    server.answers["preemptable"] = {"status": 0}
    cluster.advance(90)
    assert "claimant" in cluster.placed()


def test_a_refused_gang_is_asked_about_ever_less_often_but_never_forgotten(server):
    server.answers = {"jobEnqueueable": {"status": -1}}
    cluster = Scenario(node("a"), gang("train"), config=config_for(server))
    cluster.advance(62)
    assert len(server.requests) == len([0, 1, 3, 7, 15, 31, 61])

    cluster.advance(3600)
    server.answers["jobEnqueueable"] = {"status": 1}
    cluster.apply(node("b"))
    assert cluster.placed() == {"train": 1}


def test_a_simulation_ends_though_the_extender_never_agrees(server):
    server.answers = {"jobReady": {"status": False}}
    manifests = [Manifest(each, "test") for each in (node("a"), gang("train"))]
    (waiting,) = simulate(manifests, config_for(server)).result["waiting"]
    assert "not ready" in waiting["message"]
