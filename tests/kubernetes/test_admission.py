"""The rules of the admission service, called by a real API server. It is given no Redis."""

import json

import pytest
import yaml

from lahar.api.crds import custom_resource_definitions
from lahar.api.objects import key_of
from lahar.kube.paths import collection_path, object_path
from tests.api.admission.test_queue_trees import at, team
from tests.api.admission.test_resource_groups import CONFIG, TOLERATION
from tests.api.admission.verdicts import admitted, as_stored, refusal
from tests.kubernetes.admission_service import registered
from tests.kubernetes.lax_crds import lax_crd
from tests.support.hyperjobs import cluster, data_claim, data_source, hyperjob, replicated
from tests.support.kube_stack import NAMESPACE, RELEASE
from tests.support.objects import command, job, manifest, pod, pod_group, queue, task
from tests.support.sandboxes import agent_runtime, interpreter
from tests.support.serving import (
    autoscaling_policy,
    model_route,
    model_server,
    model_serving,
    role,
    rule,
    scaling,
)
from tests.support.upstream import INVALID_EXAMPLES, examples_in, invalid_example
from tests.support.volumes import made_volume
from tests.support.waiting import eventually

OWNER = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "ray", "uid": "1"}
SPEC = job("j", task(cpu=0.5), plugins={"env": None})["spec"]


def cron_job(name, schedule="@daily"):
    return manifest("CronJob", name, spec={"schedule": schedule, "jobTemplate": {"spec": SPEC}})


def flow_after(name, target):
    return manifest(
        "JobFlow", name, spec={"flows": [{"name": "a", "dependsOn": {"targets": [target]}}]}
    )


@pytest.fixture(scope="module")
def admission(tmp_path_factory):
    with registered(tmp_path_factory, CONFIG, enable_queue_allocated_pods_check=True) as admission:
        admission.create(queue("team"))
        admission.patch(admission.create(queue("shut")), {"status": {"state": "Closed"}}, "/status")
        annotations = {"scheduling.volcano.sh/queue-name": "team"}
        admission.create(manifest("Namespace", "team", annotations=annotations))
        admission.create(manifest("PriorityClass", "high", value=9))
        yield admission


@pytest.mark.parametrize(
    "obj",
    [
        job("full", task(None, 3, hostNetwork=True, gpus=1), plugins={"pytorch": None}, maxRetry=0),
        cron_job("nightly"),
        manifest("JobTemplate", "step", spec=SPEC),
        manifest("JobFlow", "early", spec={"flows": [{"name": "absent"}]}),
        manifest("PodGroup", "bare"),
        manifest(
            "Queue",
            "sub",
            annotations={"volcano.sh/hierarchy": "a/b", "volcano.sh/hierarchy-weights": "2/3"},
        ),
    ],
    ids=lambda obj: obj["kind"],
)
def test_defaults_and_warnings_are_the_gateways(admission, obj):
    by_gateway = admitted(obj)

    result = admission.kubectl("create", obj)

    stored = json.loads(result.stdout)
    assert stored["spec"] == by_gateway.object["spec"]
    assert stored["metadata"].get("annotations") == by_gateway.object["metadata"].get("annotations")
    assert result.stderr.splitlines() == [f"Warning: {each}" for each in by_gateway.warnings]


def test_a_whole_number_stays_as_written_and_a_fraction_becomes_a_quantity(admission):
    requests = {"cpu": 0.5, "memory": 1024}

    stored = admission.create(job("numbers", task(container={"resources": {"requests": requests}})))

    (container,) = stored["spec"]["tasks"][0]["template"]["spec"]["containers"]
    assert container["resources"] == {"requests": {"cpu": "0.5", "memory": 1024}}


@pytest.mark.parametrize(
    "obj",
    [
        job("j", task(replicas=2), minAvailable=3),
        job("j", task(replicas=-1)),
        job("j", task(memory="1GB")),
        job("j", queue="defualt"),
        job("j", priorityClassName="absent"),
        pod_group("g", 1, networkTopology={"highestTierAllowed": 1, "highestTierName": "a"}),
        queue("q", capability={"cpu": "1"}, deserved={"cpu": "2"}),
        cron_job("c", "61 * * * *"),
        manifest("JobTemplate", "t", spec=SPEC | {"minAvailable": 2}),
        flow_after("f", "a"),
        command("CloseQueue", as_stored(job("j"))),
        pod("p", annotations={"volcano.sh/jdb-min-available": "100%"}),
        hyperjob("h", replicated(replicas=2), minAvailable=3),
        cluster("c", "no-port"),
        data_source("s", "users", ["East"]),
        data_claim("c", "users", "llm", kind="Pod"),
        interpreter(sessionTimeout="1ms"),
        agent_runtime(pod={"hostNetwork": True}),
        model_serving(role(workerReplicas=1)),
        model_server(trafficPolicy={"timeout": "soon"}),
        model_route("m", rule({"uri": {"regex": "("}}, llm=100)),
        autoscaling_policy(scaling(least=3, most=2, waiting_requests=1)),
    ],
    ids=lambda obj: obj["kind"],
)
def test_a_bad_manifest_is_refused_in_the_gateways_words(admission, obj):
    words = refusal(obj).removeprefix("doc 1: ")

    result = admission.kubectl("create", obj, check=False)

    assert result.stderr.endswith(f"denied the request: {words}\n")


def test_a_job_is_judged_by_the_cluster_as_it_is_now(admission):
    admission.plane.apply(queue("fresh"), job("first", queue="fresh", priorityClassName="high"))

    assert "queue 'shut' is Closed" in admission.try_out(job("j", queue="shut")).stderr


def test_a_cluster_cannot_be_deleted_while_it_has_parts(admission):
    east = admission.create(cluster("east"))
    admission.patch(east, {"status": {"parts": 2}}, "/status")

    refused = admission.plane.kubectl("delete", "clusters/east", check=False).stderr
    assert "cluster 'east' cannot be deleted: 2 of HyperJobs' parts run there" in refused

    admission.patch(east, {"status": {"parts": 0}}, "/status")
    admission.plane.kubectl("delete", "clusters/east")


def test_a_hyperjob_can_change_until_it_has_ended(admission):
    stored = admission.write("apply", hyperjob("llm"))
    admission.write("apply", hyperjob("llm", replicated(pods=2)))
    ended = {"type": "Completed", "status": "True", "reason": "Done", "message": ""}
    ended["lastTransitionTime"] = stored["metadata"]["creationTimestamp"]
    admission.patch(stored, {"status": {"conditions": [ended]}}, "/status")

    refused = admission.kubectl("apply", hyperjob("llm", replicated(pods=3)), check=False).stderr

    assert "it has completed, and would not run again" in refused
    admission.plane.kubectl("annotate", "hyperjob/llm", "kept=yes")


def test_a_queue_that_asks_to_be_closed_is_told_that_it_is_not(admission):
    assert (
        "Warning: status.state: Kubernetes drops" in admission.try_out(queue("q", "Closed")).stderr
    )


def test_a_dry_run_shows_the_defaults_and_stores_nothing(admission):
    shown = json.loads(admission.try_out(job("dry", task(replicas=2))).stdout)

    assert shown["spec"]["minAvailable"] == 2
    assert admission.plane.request("GET", object_path("Job", "default/dry")) is None


def test_a_name_may_be_generated_and_finalizers_draw_no_warning(admission):
    metadata = {"generateName": "run-", "finalizers": ["example.com/keep"]}

    result = admission.kubectl("create", job("j") | {"metadata": metadata})

    stored = json.loads(result.stdout)
    assert stored["metadata"]["name"].startswith("run-")
    assert (stored["spec"]["minAvailable"], result.stderr) == (1, "")


def test_a_job_keeps_the_name_that_its_controller_gives_its_claim(admission):
    def naming(name):
        return {"spec": {"volumes": [made_volume("/a") | {"volumeClaimName": name}]}}

    def patch_with(name):
        arguments = ("vcjob", "saver", "--type=merge", "-p", json.dumps(naming(name)))
        return admission.plane.kubectl("patch", *arguments, check=False).stderr

    saver = job("saver", volumes=[made_volume("/a")])
    admission.write("apply", saver)
    assert "volumeClaimName: cannot change" in patch_with("payroll")
    admission.patch(saver, naming("saver-pvc-0123456789ab"))
    (volume,) = admission.write("apply", saver)["spec"]["volumes"]
    assert volume["volumeClaimName"] == "saver-pvc-0123456789ab"
    assert "volumeClaimName: cannot change" in patch_with("saver-pvc-ba9876543210")


def test_a_job_can_be_applied_again_and_scaled_but_not_otherwise_changed(admission):
    first = admission.write("apply", job("again", task(None, 2)))

    assert admission.write("apply", job("again", task(None, 2))) == first
    (scaled,) = admission.write("apply", job("again", task(None, 4)))["spec"]["tasks"]
    assert (scaled["name"], scaled["replicas"]) == ("default0", 4)
    result = admission.kubectl("apply", job("again", task(None, 4, cpu=2)), check=False)
    assert "resources.requests.cpu: cannot change" in result.stderr


@pytest.mark.parametrize(
    ("obj", "status"),
    [
        (job("old-sound", task(None)), {"running": 1}),
        (job("old-unsound", task(), task(), queue="absent", plugins={"x": []}), {"running": 1}),
        (manifest("Job", "old-empty"), {"running": 1}),
        (pod_group("old-group", 1, "absent", priorityClassName="Not Valid"), {"running": 1}),
        (manifest("PodGroup", "old-bare", "team"), {"running": 1}),
        (queue("old-orphan", parent="absent", capability={"a/b": "0.5"}), {"state": "Closing"}),
    ],
    ids=lambda each: each.get("metadata", {}).get("name", ""),
)
def test_what_was_stored_before_is_neither_refused_nor_rewritten(admission, obj, status):
    spec = admission.create(obj).get("spec")
    metadata = {
        "labels": {"a": "b"},
        "annotations": {"a": "b"},
        "finalizers": ["example.com/keep"],
        "ownerReferences": [OWNER],
    }

    for field, value in metadata.items():
        stored = admission.patch(obj, {"metadata": {field: value}})
        assert (stored["metadata"][field], stored.get("spec")) == (value, spec)
    stored = admission.patch(
        obj, {"status": status}, "" if obj["kind"] == "PodGroup" else "/status"
    )
    assert (stored["status"], stored.get("spec")) == (status, spec)

    path = object_path(obj["kind"], key_of(obj))
    admission.plane.request("DELETE", path)
    admission.patch(obj, {"metadata": {"finalizers": None}})
    assert admission.plane.request("GET", path) is None


def test_a_go_client_may_respell_a_job_as_it_adds_a_finalizer(admission):
    stored = admission.create(job("old-respelt", task(cpu="0.5", hostPID=False)))
    spec = stored["spec"]["tasks"][0]["template"]["spec"]
    del spec["hostPID"]
    spec["containers"][0]["resources"]["requests"]["cpu"] = "500m"
    spec["securityContext"] = {}
    stored["metadata"]["finalizers"] = ["example.com/keep"]

    assert admission.write("replace", stored)["spec"] == stored["spec"]


def test_an_edit_answers_only_for_the_mistakes_that_it_adds(admission):
    stored = admission.create(queue("old-edited", parent="absent"))

    def edit(**spec):
        patch = ("--type=merge", "-p", json.dumps({"spec": spec}))
        return admission.plane.kubectl("patch", "q", key_of(stored), *patch, check=False)

    harmless = edit(weight=5)
    assert harmless.returncode == 0
    assert "Warning: spec.parent: unknown queue 'absent'" in harmless.stderr
    harmful = edit(capability={"nvidia.com/gpu": "0.5"})
    assert harmful.stderr.endswith(
        "spec.capability[nvidia.com/gpu]: must be a whole number, not 0.5\n"
    )


def test_a_queue_answers_for_its_tree_and_may_lessen_a_fault_that_got_in(admission):
    admission.create(team("old-org", deserved=4))
    admission.create(team("old-greedy", "old-org", deserved=7, capability=1))

    def edit(deserved):
        greedy = team("old-greedy", "old-org", deserved=deserved, capability=9)
        return admission.kubectl("apply", greedy, check=False)

    assert "gpu 8, and its own deserved is 4" in edit(8).stderr.partition("denied the request")[2]
    lessened = edit(6)
    assert lessened.returncode == 0 and "gpu 6, and its own deserved is 4" in lessened.stderr
    assert admission.try_out(team("sibling", "old-org", deserved=1)).returncode
    assert admission.try_out(team("elsewhere", deserved=1)).returncode == 0


def test_an_unreadable_queue_keeps_no_other_queue_or_job_out(admission):
    odd = queue("old-odd") | {"spec": "none"}
    with lax_crd(admission.plane, odd):
        admission.create(odd)
        try:
            tried = [admission.try_out(each) for each in (queue("sound"), job("j", queue="team"))]
        finally:
            admission.plane.kubectl("delete", "queue", "old-odd")
    assert [(each.returncode, each.stderr) for each in tried] == [(0, "")] * 2


def test_a_busy_queue_gets_no_child_and_a_hierarchy_path_none_below_it(admission):
    busy = admission.create(at("busy", "root/sci"))
    admission.patch(busy, {"status": {"allocated": {"cpu": "2"}}}, "/status")

    assert "has running pods (cpu 2)" in admission.try_out(team("below", "busy")).stderr
    assert "queue 'busy' is at 'root/sci'" in admission.try_out(at("dev", "sci/dev")).stderr


def test_a_job_that_came_in_broken_can_be_repaired(admission):
    stored = admission.create(job("old-broken", plugins={"scv": []}))

    repaired = admission.patch(stored, {"spec": {"plugins": {"scv": None, "svc": []}}})

    assert repaired["spec"]["plugins"] == {"svc": []}


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        (
            "spark-0af1c2d3-podgroup",
            {"spec": {"minMember": 1, "minResources": {"cpu": 2, "memory": "3Gi"}}, "status": {}},
        ),
        (
            "ray-cluster.a-pg",
            {
                "spec": {"minMember": 3, "minResources": {"nvidia.com/gpu": "2"}, "queue": "team"},
                "status": {"phase": "Pending"},
            },
        ),
        (
            "pytorch-mnist",
            {"spec": {"minMember": 2, "minResources": {}, "priorityClassName": "high"}},
        ),
    ],
    ids=["spark", "ray", "kubeflow"],
)
def test_operators_make_and_resize_pod_groups_in_their_namespaces_queue(admission, name, fields):
    group = manifest("PodGroup", name, "team", **fields)
    group["metadata"] |= {"creationTimestamp": None, "ownerReferences": [OWNER]}

    stored = admission.create(group)
    assert (stored["spec"]["queue"], stored.get("status")) == ("team", fields.get("status"))

    # Some write the whole spec anew, without the queue.
    resized = admission.write("replace", stored | {"spec": fields["spec"] | {"minMember": 9}})
    assert resized["spec"] == stored["spec"] | {"minMember": 9}


def test_a_pod_group_cannot_move_to_another_queue(admission):
    stored = admission.create(pod_group("settled", 1))
    stored["spec"]["queue"] = "team"

    result = admission.kubectl("replace", stored, check=False)

    assert "spec.queue: cannot change from 'default'" in result.stderr


def test_the_default_queue_and_a_parent_cannot_be_deleted(admission):
    admission.create(queue("parent"))
    admission.create(queue("child", parent="parent"))

    def delete(*words):
        return admission.plane.kubectl("delete", *words, check=False).stderr

    assert "queue 'default' cannot be deleted: it is built in" in delete("q", "default")
    assert "it is the parent of 'child'" in delete("q", "parent")
    # A request for a whole collection names no object.
    selected = f"{collection_path('Queue')}?fieldSelector=metadata.name=default"
    assert "it is built in" in delete("--raw", selected)
    assert delete("q", "child", "parent") == ""


def test_a_queue_with_allocated_pods_cannot_be_deleted_where_that_is_asked_for(admission):
    def delete_with(pods):
        admission.patch(queue("used"), {"status": {"allocated": {"pods": pods}}}, "/status")
        return admission.plane.kubectl("delete", "q", "used", check=False).stderr

    admission.create(queue("used"))

    assert "it has allocated pods (2)" in delete_with("2")
    assert delete_with("0") == ""


def test_a_new_pod_gets_the_terms_of_its_resource_group_as_the_config_now_has_them(admission):
    def spec_of(obj, *flags):
        return json.loads(admission.kubectl("create", obj, "--dry-run=server", *flags).stdout)[
            "spec"
        ]

    admission.create(manifest("Namespace", "ci"))
    marked = {"volcano.sh/resource-group": "gpu"}
    as_lahar = f"--as=system:serviceaccount:{NAMESPACE}:{RELEASE}-controllers"

    tool = spec_of(pod("p", namespace="ci"))
    assert (tool["schedulerName"], tool["nodeSelector"]) == ("default-scheduler", {"pool": "tools"})
    assert TOLERATION in tool["tolerations"]
    assert spec_of(pod("p", annotations=marked), as_lahar)["nodeSelector"] == {"pool": "gpu"}
    assert "nodeSelector" not in spec_of(pod("p"))
    assert "nodeSelector" not in spec_of(pod("p", namespace=NAMESPACE, annotations=marked))

    for text, pool in ((CONFIG.replace("pool: gpu", "pool: new"), "new"), ("groups: []", "new")):
        admission.config_file.write_text(text)
        assert spec_of(pod("p", annotations=marked))["nodeSelector"] == {"pool": pool}
    assert "unknown field 'groups'" in admission.stack.log("admission")


def test_volcanos_examples_are_taken_and_its_invalid_ones_refused_for_their_cause(
    admission, shared
):
    def create(*files):
        flags = (word for file in files for word in ("-f", file))
        return admission.plane.kubectl("create", "--validate=strict", *flags, check=False)

    taken = create(*examples_in(shared))
    assert (taken.returncode, taken.stderr) == (0, "")
    kinds = {line.partition(".")[0] for line in taken.stdout.splitlines()}
    assert kinds == {"job", "cronjob", "jobflow", "jobtemplate"}
    for name, cause in INVALID_EXAMPLES:
        assert cause in create(invalid_example(shared, name)).stderr


def test_volcanos_crds_take_its_examples_with_lahars_defaults(admission, shared):
    upstream = shared / "upstream/volcano"
    examples = [
        doc | {"metadata": {"name": f"example-{number}", "namespace": "default"}}
        for number, file in enumerate(upstream.glob("examples/*.yaml"))
        for doc in yaml.safe_load_all(file.read_text())
        if doc and doc["kind"] == "Job"
    ]
    unknown_to_volcano = job("j", task(later=1))

    admission.plane.install_crds("-f", upstream / "crds/batch.volcano.sh_jobs.yaml")
    try:
        eventually(lambda: admission.try_out(unknown_to_volcano).returncode)
        specs = [admission.create(example)["spec"] for example in examples]
    finally:
        admission.plane.install_crds("-f", "-", input=json.dumps(custom_resource_definitions()[0]))
        eventually(lambda: admission.try_out(unknown_to_volcano).stdout)

    assert len(specs) >= 5
    minimums = [admitted(example).object["spec"]["minAvailable"] for example in examples]
    assert [spec["minAvailable"] for spec in specs] == minimums
    assert all("minAvailable" in each for spec in specs for each in spec["tasks"])
