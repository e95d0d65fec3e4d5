from tests.support.objects import job, manifest, node, pod, task
from tests.support.scenario import Scenario, gang

SVC = {"svc": []}


def state(cluster, name="train"):
    return cluster.get("Job", name)["status"]["state"]


def owners(cluster):
    return {each["metadata"]["ownerReferences"][0]["uid"] for each in cluster.pods()}


def test_a_job_that_is_deleted_and_at_once_made_again_waits_for_the_old_pods_to_stop():
    train = job("train", task(replicas=2), plugins=SVC)
    cluster = Scenario(node("a"), train)
    cluster.write(cluster.deletion("Job", "train"), *Scenario().admit(train))
    assert (cluster.phase("train"), state(cluster)["reason"]) == ("Pending", "NameInUse")
    cluster.advance(30)
    assert (cluster.phase("train"), "reason" in state(cluster)) == ("Running", False)
    assert owners(cluster) == {cluster.get("Job", "train")["metadata"]["uid"]}
    assert len(cluster.names("PodGroup")) == len(cluster.names("ConfigMap")) == 1


def test_a_job_does_not_count_the_successes_of_its_namesake():
    cluster = Scenario(node("a"), gang("train", 2, run_for="0s"))
    cluster.write(cluster.deletion("Job", "train"), *Scenario().admit(gang("train", 2)))
    assert (cluster.phase("train"), cluster.placed()) == ("Running", {"train": 2})


def test_a_job_leaves_anothers_pod_alone_names_it_and_starts_when_it_has_gone():
    cluster = Scenario(node("a"), pod("train-w-1"), gang("train", 2))
    assert "the pod default/train-w-1 is not this job's" in state(cluster)["message"]
    assert cluster.names("Pod") == ["train-w-1"]
    cluster.delete("Pod", "train-w-1")
    assert cluster.placed() == {"train": 2}


def test_a_job_leaves_anothers_config_map_alone_names_it_and_starts_when_it_has_gone():
    mine = manifest("ConfigMap", "train-svc", data={"mine": "yes"})
    cluster = Scenario(node("a"), mine, job("train", plugins=SVC))
    assert "ConfigMap default/train-svc" in state(cluster)["message"]
    assert cluster.get("ConfigMap", "train-svc")["data"] == {"mine": "yes"}
    cluster.delete("ConfigMap", "train-svc")
    assert cluster.placed() == {"train": 1}


def test_a_finished_job_leaves_a_config_map_that_only_has_the_name_of_its_own():
    mine = manifest("ConfigMap", "train-svc", data={"mine": "yes"})
    cluster = Scenario(node("a"), mine, gang("train", run_for="0s"))
    assert (cluster.phase("train"), cluster.names("ConfigMap")) == ("Completed", ["train-svc"])


def test_of_two_jobs_whose_pods_have_the_same_names_the_second_says_why_it_waits():
    cluster = Scenario(node("a"), job("a-b", task("c", 2)), job("a", task("b-c", 2)))
    assert (cluster.placed(), state(cluster, "a").get("reason")) == ({"a-b": 2}, "NameInUse")
    cluster.delete("Job", "a-b")
    cluster.advance(0)
    assert cluster.placed() == {"a": 2}


def test_a_running_job_is_still_looked_after_while_one_name_is_taken():
    def train(size):
        return job("train", task("w", size, minimum=2))

    cluster = Scenario(node("a"), train(2), pod("train-w-2"))
    cluster.apply(train(3))
    assert (cluster.phase("train"), state(cluster)["reason"]) == ("Running", "NameInUse")
    cluster.delete("Pod", "train-w-0")
    assert cluster.placed() == {"train": 2, "train-w-2": 1}


def test_jobs_of_one_name_in_two_namespaces_do_not_clash():
    cluster = Scenario(node("a"), job("train"), job("train", namespace="other"))
    assert cluster.phase("train") == cluster.phase("other/train") == "Running"
