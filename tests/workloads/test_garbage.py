from lahar.api.objects import owner_reference
from tests.support.objects import job, manifest, node, pod, task
from tests.support.scenario import Scenario, default_but, gang


def owned(name, *owners):
    obj = manifest("ConfigMap", name)
    obj["metadata"]["ownerReferences"] = [each | {"controller": False} for each in owners]
    return obj


def reference_to(cluster, name):
    return owner_reference(
        "v1", "ConfigMap", name, cluster.get("ConfigMap", name)["metadata"]["uid"]
    )


def test_all_that_a_job_owns_goes_with_it_and_its_pods_get_their_grace_period():
    train = job("train", task(replicas=2, nodeSelector={"x": "y"}), plugins={"svc": []})
    cluster = Scenario(node("a"), train, config=default_but(without=["predicates"]))
    kinds = ("PodGroup", "ConfigMap", "Event", "Pod")
    assert [len(cluster.names(kind)) for kind in kinds] == [1, 1, 1, 2]
    cluster.write(cluster.deletion("Job", "train"))
    cluster.advance(29)
    assert [len(cluster.names(kind)) for kind in kinds] == [0, 0, 0, 2]
    cluster.advance(1)
    assert cluster.pods() == []


def test_a_deletion_cascades():
    cluster = Scenario(owned("top"), owned("unrelated"))
    cluster.apply(owned("middle", reference_to(cluster, "top")))
    cluster.apply(owned("bottom", reference_to(cluster, "middle")))
    cluster.delete("ConfigMap", "top")
    assert cluster.names("ConfigMap") == ["unrelated"]


def test_an_object_stays_until_its_last_owner_has_gone():
    cluster = Scenario(owned("a"), owned("b"))
    cluster.apply(owned("shared", reference_to(cluster, "a"), reference_to(cluster, "b")))
    cluster.delete("ConfigMap", "a")
    assert cluster.names("ConfigMap") == ["b", "shared"]
    cluster.delete("ConfigMap", "b")
    assert cluster.names("ConfigMap") == []


def test_an_owner_is_known_by_its_uid_and_not_by_its_name():
    cluster = Scenario(owned("top"))
    cluster.apply(owned("orphan", reference_to(cluster, "top") | {"uid": "of-an-earlier-one"}))
    assert cluster.names("ConfigMap") == ["top"]


def test_an_object_whose_owner_lahar_cannot_see_stays():
    cluster = Scenario(owned("kept", owner_reference("apps/v1", "ReplicaSet", "web", "some-uid")))
    assert cluster.names("ConfigMap") == ["kept"]


def test_the_pods_of_a_deleted_node_go_at_once_and_a_jobs_are_made_again_elsewhere():
    cluster = Scenario(node("a"), gang("train", 2), pod("lone"))
    cluster.apply(node("b"))
    cluster.delete("Node", "a")
    assert (cluster.nodes_of("train"), cluster.pods("lone")) == (["b", "b"], [])


def test_a_pod_that_names_an_unknown_node_is_given_time_for_the_node_to_register():
    cluster = Scenario(pod("early", nodeName="late"), pod("lost", nodeName="never"))
    cluster.advance(30)
    cluster.apply(node("late"))
    assert cluster.names("Pod") == ["early", "lost"]
    cluster.advance(30)
    assert cluster.names("Pod") == ["early"]
