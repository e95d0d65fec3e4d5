import pytest

from lahar.api.changes import Annotate
from lahar.api.objects import key_of, version_of
from tests.support.objects import job, manifest, node, task
from tests.support.scenario import Scenario, gang

HIGH = manifest("PriorityClass", "high", value=100)


def with_metadata(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | metadata}


def test_a_pod_has_volcanos_labels_and_annotations_beside_its_templates():
    train = job("train", task("w", 2, labels={"app": "x"}, run_for="1m"), namespace="team")
    cluster = Scenario(train)
    uid = cluster.get("Job", "team/train")["metadata"]["uid"]
    metadata = cluster.get("Pod", "team/train-w-1")["metadata"]
    identity = {
        "volcano.sh/job-name": "train",
        "volcano.sh/queue-name": "default",
        "volcano.sh/task-spec": "w",
        "volcano.sh/task-index": "1",
    }
    assert metadata["labels"] == identity | {"volcano.sh/job-namespace": "team", "app": "x"}
    assert metadata["annotations"] == identity | {
        "scheduling.k8s.io/group-name": f"train-{uid}",
        "volcano.sh/job-version": "0",
        "volcano.sh/job-retry-count": "0",
        "volcano.sh/template-uid": "train-w",
        "lahar/run-for": "1m",
    }
    (owner,) = metadata["ownerReferences"]
    assert (owner["kind"], owner["uid"], owner["controller"]) == ("Job", uid, True)


def passed_down(**annotations):
    given = {f"volcano.sh/{key.replace('_', '-')}": value for key, value in annotations.items()}
    metadata = Scenario(with_metadata(job("train"), annotations=given)).pods()[0]["metadata"]
    return [
        [key.removeprefix("volcano.sh/") for key in given if metadata[field].get(key) == given[key]]
        for field in ("annotations", "labels")
    ]


def test_some_of_a_jobs_annotations_are_passed_down_and_two_as_labels_too():
    assert passed_down(preemptable="false", cooldown_time="1m", revocable_zone="*", other="x") == [
        ["preemptable", "cooldown-time", "revocable-zone"],
        ["preemptable", "cooldown-time"],
    ]


def test_of_the_two_disruption_budgets_only_the_first_is_passed_down():
    assert passed_down(jdb_max_unavailable="1")[0] == ["jdb-max-unavailable"]
    assert passed_down(jdb_max_unavailable="1", jdb_min_available="2")[0] == ["jdb-min-available"]


def test_a_pod_falls_back_to_its_jobs_scheduler_and_priority_class():
    plain = task("plain")
    del plain["template"]["spec"]["schedulerName"]
    own = task("own", priorityClassName="system-node-critical")
    cluster = Scenario(
        HIGH, job("train", plain, own, schedulerName="lahar", priorityClassName="high")
    )
    assert [
        (pod["spec"]["schedulerName"], pod["spec"]["priorityClassName"]) for pod in cluster.pods()
    ] == [
        ("lahar", "high"),
        ("volcano", "system-node-critical"),
    ]


def test_the_pod_group_has_the_jobs_labels_annotations_queue_class_and_minimums():
    train = job("train", task("ps"), task("w", 4, minimum=2, gpus=1), priorityClassName="high")
    given = {"labels": {"team": "vision"}, "annotations": {"note": "x"}}
    group = Scenario(HIGH, with_metadata(train, **given)).group("train")
    assert {field: group["metadata"][field] for field in given} == given
    assert group["spec"] == {
        "queue": "default",
        "priorityClassName": "high",
        "minMember": 3,
        "minTaskMember": {"ps": 1, "w": 2},
        "minResources": {"cpu": "3", "nvidia.com/gpu": "2", "pods": "3"},
    }


@pytest.mark.parametrize(
    ("min_available", "cpu"),
    [(1, "10"), (3, "30"), (4, "22"), (5, "32"), (6, "33")],
)
def test_min_resources_takes_tasks_by_priority_and_their_minimums_first(min_available, cpu):
    tasks = task("low", 3, minimum=2), task("top", 3, minimum=2, cpu=10, priorityClassName="high")
    cluster = Scenario(HIGH, job("train", *tasks, minAvailable=min_available))
    assert cluster.group("train")["spec"]["minResources"]["cpu"] == cpu


def test_min_resources_follows_a_priority_class_that_comes_after_the_job():
    tasks = task("low"), task("top", cpu=10, priorityClassName="high")
    cluster = Scenario(HIGH, job("train", *tasks, minAvailable=1))
    cluster.delete("PriorityClass", "high")
    assert cluster.group("train")["spec"]["minResources"]["cpu"] == "1"
    cluster.apply(HIGH)
    assert cluster.group("train")["spec"]["minResources"]["cpu"] == "10"


def test_without_plugins_a_pod_is_its_template():
    cluster = Scenario(gang("train"))
    template = cluster.get("Job", "train")["spec"]["tasks"][0]["template"]
    assert (cluster.pods()[0]["spec"], cluster.names("ConfigMap")) == (template["spec"], [])


def test_env_tells_every_container_its_index_and_keeps_its_own_variables_last():
    own = {"name": "RANK", "value": "$(VC_TASK_INDEX)"}
    workers = task("w", 2, container={"env": [own]}, initContainers=[{"name": "i", "image": "x"}])
    cluster = Scenario(job("train", workers, plugins={"env": []}))
    for index in "01":
        spec = cluster.get("Pod", f"train-w-{index}")["spec"]
        added = [{"name": name, "value": index} for name in ("VK_TASK_INDEX", "VC_TASK_INDEX")]
        assert spec["initContainers"][0]["env"] == added
        assert spec["containers"][0]["env"] == [*added, own]


def with_svc(workers=2, **fields):
    return job("train", task("ps"), task("gpu-worker", workers, **fields), plugins={"svc": []})


def test_svc_lists_every_tasks_hosts_before_any_pod_is_made():
    cluster = Scenario(with_svc())
    assert cluster.get("ConfigMap", "train-svc")["data"] == {
        "ps.host": "train-ps-0.train",
        "VC_PS_HOSTS": "train-ps-0.train",
        "VC_PS_NUM": "1",
        "gpu_worker.host": "train-gpu-worker-0.train\ntrain-gpu-worker-1.train",
        "VC_GPU_WORKER_HOSTS": "train-gpu-worker-0.train,train-gpu-worker-1.train",
        "VC_GPU_WORKER_NUM": "2",
    }
    kinds = [change.kind for change in cluster.history]
    assert kinds.index("ConfigMap") < kinds.index("Pod")


def test_svc_names_a_pod_and_gives_it_the_hosts_as_files_and_variables():
    spec = Scenario(with_svc()).get("Pod", "train-gpu-worker-1")["spec"]
    (container,), (volume,) = spec["containers"], spec["volumes"]
    assert (spec["hostname"], spec["subdomain"]) == ("train-gpu-worker-1", "train")
    assert volume["configMap"] == {"name": "train-svc"}
    assert container["volumeMounts"] == [{"name": volume["name"], "mountPath": "/etc/volcano"}]
    assert {each["name"]: each["valueFrom"]["configMapKeyRef"] for each in container["env"]} == {
        key: {"name": "train-svc", "key": key}
        for key in ("VC_PS_HOSTS", "VC_PS_NUM", "VC_GPU_WORKER_HOSTS", "VC_GPU_WORKER_NUM")
    }


def test_svc_keeps_a_templates_own_hostname_and_subdomain():
    cluster = Scenario(with_svc(1, hostname="chief", subdomain="ring"))
    spec = cluster.get("Pod", "train-gpu-worker-0")["spec"]
    assert (spec["hostname"], spec["subdomain"]) == ("chief", "ring")
    assert cluster.get("ConfigMap", "train-svc")["data"]["VC_GPU_WORKER_HOSTS"] == "chief.ring"


def test_svcs_list_follows_scaling_is_made_again_and_goes_when_the_job_ends():
    def train(size):
        return job("train", task("w", size, run_for="1m"), plugins={"svc": []})

    cluster = Scenario(node("a"), train(2))
    cluster.apply(train(3))
    assert cluster.get("ConfigMap", "train-svc")["data"]["VC_W_NUM"] == "3"
    cluster.delete("ConfigMap", "train-svc")
    assert cluster.names("ConfigMap") == ["train-svc"]
    cluster.advance(60)
    assert cluster.names("ConfigMap") == []


def test_a_jobs_running_estimate_is_an_annotation_of_its_pod_group():
    group = Scenario(job("train", runningEstimate="90m")).group("train")
    assert group["metadata"]["annotations"] == {"lahar/running-estimate": "90m"}


def test_an_edit_of_a_jobs_terms_reaches_its_pod_group_and_leaves_its_pods_running():
    train = job("train", runningEstimate="1h")
    cluster = Scenario(node("n"), with_metadata(train, annotations={"sla-waiting-time": "5m"}))
    group, pods = cluster.group("train"), cluster.pods()
    cluster.write(Annotate("PodGroup", key_of(group), {"theirs": "kept"}, version_of(group)))

    revised = {"lahar/running-estimate": "2h", "volcano.sh/preemptable": "false"}
    cluster.apply(with_metadata(train, annotations=revised))

    assert cluster.group("train")["metadata"]["annotations"] == revised | {"theirs": "kept"}
    assert cluster.pods() == pods
