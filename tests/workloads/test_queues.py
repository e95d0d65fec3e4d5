import pytest

from tests.support.objects import manifest, queue
from tests.support.scenario import Scenario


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
