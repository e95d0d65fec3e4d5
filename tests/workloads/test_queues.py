import pytest

from lahar.api.changes import Create, SetStatus
from lahar.api.errors import InvalidError
from lahar.api.objects import annotations_of, version_of
from tests.support.objects import agent_pod, manifest, node, pod, pod_group, queue
from tests.support.scenario import Scenario, gang

MARK = "volcano.sh/closed-by-parent"


def test_an_empty_cluster_gets_the_open_queues_root_and_default():
    cluster = Scenario()
    root, default = cluster.get("Queue", "root"), cluster.get("Queue", "default")
    assert root["status"] == default["status"] == {"state": "Open"}
    assert (root["spec"].get("parent"), default["spec"]["parent"]) == (None, "root")


@pytest.mark.parametrize("name", ["root", "default"])
def test_they_are_made_again(name):
    cluster = Scenario()
    cluster.delete("Queue", name)
    assert cluster.names("Queue") == ["default", "root"]


def test_a_users_own_default_queue_is_kept():
    assert Scenario(queue("default", weight=7)).get("Queue", "default")["spec"]["weight"] == 7


def test_a_new_queue_is_opened_unless_it_was_made_closed():
    cluster = Scenario(manifest("Queue", "new", spec={}), queue("closed", "Closed"))
    states = [cluster.get("Queue", name)["status"]["state"] for name in ("new", "closed")]
    assert states == ["Open", "Closed"]


def states(cluster, *names):
    return [cluster.get("Queue", name)["status"]["state"] for name in names]


def marks(cluster, *names):
    return [annotations_of(cluster.get("Queue", name)).get(MARK) for name in names]


def child(name, parent, state=None, **spec):
    return queue(name, state, parent=parent, **spec)


def family(*others):
    tree = queue("org"), child("dept", "org"), child("a", "dept"), child("b", "dept")
    return Scenario(node("n"), *tree, *others)


def test_a_queue_is_closing_until_its_last_pod_group_has_gone():
    cluster = family(gang("short", queue="a", run_for="1m"), gang("long", queue="a", run_for="1h"))
    cluster.apply(child("a", "dept", "Closed"))

    cluster.advance(120)
    assert states(cluster, "a") == ["Closing"]
    assert cluster.placed() == {"long": 1}
    cluster.advance(3600)
    assert states(cluster, "a", "b", "dept") == ["Closed", "Open", "Open"]


@pytest.mark.parametrize("build", [pod, agent_pod])
def test_a_lone_pod_keeps_it_closing_until_it_ends(build):
    notes = {"volcano.sh/queue-name": "a", "lahar/run-for": "1m"}
    cluster = family(build("lone", annotations=notes))
    cluster.apply(child("a", "dept", "Closed"))
    assert states(cluster, "a") == ["Closing"]
    cluster.advance(61)
    assert states(cluster, "a") == ["Closed"]


def test_closing_a_parent_closes_all_below_it_and_it_waits_for_their_work():
    cluster = family(gang("train", queue="a"))
    cluster.apply(queue("org", "Closed"))

    assert states(cluster, "org", "dept", "a", "b") == ["Closing", "Closing", "Closing", "Closed"]
    assert marks(cluster, "org", "dept", "a", "b") == [None, "true", "true", "true"]
    cluster.delete("Job", "train")
    assert states(cluster, "org", "dept", "a", "default") == ["Closed", "Closed", "Closed", "Open"]


@pytest.mark.parametrize("is_closed_first", [True, False])
def test_reopening_revives_only_those_that_the_parent_closed(is_closed_first):
    cluster, closings = family(), [child("b", "dept", "Closed"), queue("org", "Closed")]
    for each in closings if is_closed_first else reversed(closings):
        cluster.apply(each)
    cluster.apply(child("a", "dept", weight=2))

    cluster.apply(queue("org", "Open"))

    assert states(cluster, "org", "dept", "a", "b") == ["Open", "Open", "Open", "Closed"]
    assert marks(cluster, "dept", "a") == ["false", "false"]


def test_a_child_cannot_be_opened_under_a_closed_queue_but_can_with_it():
    cluster = family()
    cluster.apply(child("a", "dept", "Closed"), queue("org", "Closed"))

    with pytest.raises(InvalidError, match="queue 'org', which is above it, is closed; open that"):
        cluster.apply(child("a", "dept", "Open"))
    cluster.write(state_write(cluster, "b", "Open"))
    assert states(cluster, "b") == ["Closed"]
    cluster.apply(child("a", "dept", "Open"), queue("org", "Open"))
    assert states(cluster, "org", "dept", "a", "b") == ["Open"] * 4


def test_a_queue_closes_as_it_comes_under_a_closed_one_and_opens_as_it_leaves():
    cluster = Scenario(queue("org", "Closed"), queue("mover"))
    cluster.apply(child("new", "org"), child("mover", "org"))
    assert states(cluster, "new", "mover") == ["Closed", "Closed"]
    cluster.apply(child("mover", "root"))
    assert states(cluster, "new", "mover") == ["Closed", "Open"]


def state_write(cluster, name, state):
    return SetStatus("Queue", name, {"state": state}, version_of(cluster.get("Queue", name)))


def test_root_does_not_stay_closed():
    cluster = Scenario()
    cluster.write(state_write(cluster, "root", "Closed"))
    assert states(cluster, "root", "default") == ["Open", "Open"]


def test_a_cycle_closes_and_opens_with_the_queue_that_was_told_to():
    cluster = Scenario()
    cluster.write(Create(child("x", "y", "Closed")), Create(child("y", "x", "Open")))
    assert states(cluster, "x", "y") == ["Closed", "Closed"]
    cluster.write(state_write(cluster, "x", "Open"))
    assert states(cluster, "x", "y") == ["Open", "Open"]


@pytest.mark.parametrize(
    ("parent", "state", "mark", "has_work", "outcome"),
    [
        ("Open", "Open", "false", True, "Open"),
        ("Open", "Closing", None, True, "Closing"),
        ("Open", "Closing", None, False, "Closed"),
        ("Open", "Closed", "false", False, "Closed"),
        ("Open", "Closed", None, True, "Closing"),
        ("Open", "Unknown", None, True, "Unknown"),
        ("Open", "Closed", "true", False, "Open"),
        ("Open", "Open", "true", False, "Open"),
        ("Closed", "Closed", "true", False, "Closed"),
        ("Closed", "Open", "true", True, "Closing"),
    ],
)
def test_a_queue_that_volcano_left_is_taken_up_where_it_stood(
    parent, state, mark, has_work, outcome
):
    left = child("q", "org", state)
    left["metadata"]["annotations"] = {MARK: mark} if mark else {}
    left["status"]["reservation"] = {}
    cluster, work = Scenario(), [pod_group("g", 1, "q")] * has_work

    cluster.write(*map(Create, [queue("org", parent), left, *work]))

    assert cluster.get("Queue", "q")["status"] == {"state": outcome, "reservation": {}}
    assert (marks(cluster, "q") == ["true"]) == (parent == "Closed")
