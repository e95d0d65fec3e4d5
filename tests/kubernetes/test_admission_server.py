"""The admission service as a server: bad requests, its limits, its certificate, and its absence."""

from contextlib import ExitStack

import pytest

from lahar.api.kinds import KINDS
from lahar.api.objects import key_of
from tests.api.admission.test_damage import damaged
from tests.api.admission.test_resource_groups import CONFIG
from tests.kubernetes.admission_service import MERGE, post, registered
from tests.support.kube_stack import NAMESPACE, RELEASE
from tests.support.objects import command, job, manifest, pod, pod_group, queue
from tests.support.waiting import eventually


def review_of(kind="Job", **request):
    group, _, version = KINDS[kind].api_version.rpartition("/")
    resource = {"group": group, "version": version, "resource": KINDS[kind].plural}
    request = {"uid": "1", "operation": "CREATE", "resource": resource} | request
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


@pytest.fixture(scope="module")
def admission(tmp_path_factory):
    with registered(tmp_path_factory, CONFIG) as admission:
        yield admission


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "the body is not JSON"),
        (b"[" * 5000, "the body is not JSON"),
        ([], "not an AdmissionReview v1"),
        (review_of(object=job("j")) | {"apiVersion": "admission.k8s.io/v1beta1"}, "apiVersion"),
        (review_of(object=job("j"), uid=None), "request.uid"),
        (review_of(), "CREATE needs object"),
        (review_of(operation="UPDATE", object=job("j")), "UPDATE needs oldObject"),
        (review_of(object=job("j") | {"metadata": []}), "object.metadata must be a mapping"),
        (review_of("Queue", object=queue("q")), "this hook is for jobs of batch.volcano.sh"),
        (review_of(object=pod("p")), "the object is not a Job"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_malformed_review_is_a_bad_request(admission, body, cause):
    status, answer = admission.post("/jobs/validate", body)

    assert status == 400
    assert cause in answer["message"]


@pytest.mark.parametrize(
    "obj",
    [
        job("a"),
        queue("a"),
        pod_group("a", 1),
        manifest("JobFlow", "a", spec={"flows": [{"name": "a", "dependsOn": {"targets": ["b"]}}]}),
        pod("a", annotations={"a": "b"}),
    ],
    ids=lambda obj: obj["kind"],
)
def test_a_damaged_object_never_breaks_a_hook(admission, obj):
    kind, statuses = obj["kind"], set()
    with admission.connect() as connection:
        for variant in list(damaged(obj))[::5]:
            mutate = review_of(kind, object=variant)
            validate = review_of(kind, operation="UPDATE", object=obj, oldObject=variant)
            for hook, review in (("mutate", mutate), ("validate", validate)):
                statuses.add(post(connection, f"/{KINDS[kind].plural}/{hook}", review)[0])

    assert statuses == {200, 400}


def test_a_body_past_the_limit_is_refused(admission):
    status, answer = admission.post("/jobs/mutate", b" " * (7 * 2**20 + 1))

    assert (status, answer["message"]) == (413, "the body is larger than the limit of 7 MiB")


def test_reviews_past_the_limit_are_told_to_come_back(admission):
    def status():
        return admission.post("/jobs/mutate", review_of(object=job("j")))[0]

    with ExitStack() as stalled:
        for _ in range(128):
            connection = stalled.enter_context(admission.connect())
            connection.request("POST", "/jobs/mutate", headers={"Content-Length": "1"})
        eventually(lambda: status() == 429)
    eventually(lambda: status() == 200)


def test_a_renewed_certificate_is_served_without_a_restart(admission):
    renewed = admission.renew_certificate()

    with admission.connect() as connection:
        connection.connect()
        assert connection.sock.getpeercert(binary_form=True) == renewed


def test_the_user_hears_why_admission_cannot_read_the_cluster(admission):
    name = f"{RELEASE}-admission"
    bindings = admission.plane.request(
        "GET", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
    )
    (binding,) = (
        each
        for each in bindings["items"]
        if {"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}
        in each.get("subjects", ())
        and each["metadata"]["name"].endswith(name)
    )
    path = f"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{key_of(binding)}"

    admission.plane.request("PATCH", path, {"subjects": None}, MERGE)
    try:
        told = eventually(lambda: admission.try_out(job("j")).stderr)
    finally:
        admission.plane.request("PATCH", path, {"subjects": binding["subjects"]}, MERGE)
        eventually(lambda: admission.try_out(job("j")).stdout)

    assert "failed calling webhook" in told
    assert "Lahar cannot read the cluster: queues.scheduling.volcano.sh is forbidden" in told


def test_while_it_is_down_pods_and_running_work_are_untouched(admission):
    """The last of the file, as it leaves the service stopped."""
    running, group = admission.create(job("running")), admission.create(pod_group("running", 1))
    admission.register(as_in_chart=True)
    admission.stack.kill("admission")

    def relabel(kind):
        return admission.plane.kubectl("label", kind, "running", "a=b", check=False).returncode == 0

    assert "failed calling webhook" in admission.try_out(job("j")).stderr
    admission.kubectl("create", pod("ordinary", schedulerName="default-scheduler"))
    admission.kubectl("create", pod("member", "running"))
    marks = {"volcano.sh/resource-group": "gpu", "volcano.sh/jdb-min-available": "1"}
    admission.kubectl("create", pod("marked", annotations=marks))
    eventually(lambda: relabel("vcjob"))
    eventually(lambda: admission.try_out(command("AbortJob", running)).stdout)
    assert admission.patch(running, {"status": {"running": 1}}, "/status")["status"]["running"] == 1
    assert admission.patch(group, {"status": {"phase": "Running"}})["status"]["phase"] == "Running"
    admission.plane.kubectl("delete", "vcjob,pg", "running")
