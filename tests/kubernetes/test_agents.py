"""The agent scheduler on a real API server, with the chart's rights and its narrow Redis user."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from lahar.api.names import GROUP_NAME, PLACED_AHEAD, POD_QUEUE_NAME
from lahar.api.objects import annotations_of
from lahar.client import (
    AccessDeniedError,
    AgentPod,
    AlreadyExistsError,
    Client,
    DeadlineError,
    NotReadyError,
)
from lahar.kube.paths import object_path
from lahar.v1 import binder_pb2, binder_pb2_grpc, gateway_pb2, scheduler_pb2_grpc
from tests.kubernetes.pod_hook import PodHook
from tests.support.binding_gate import BindingGate
from tests.support.kube_stack import NAMESPACE, RELEASE
from tests.support.objects import agent_pod, node, pod_group, queue
from tests.support.volumes import claim, storage_class, using, volume
from tests.support.waiting import eventually

NAME = "agent-scheduler"
ADMISSION = "admissionregistration.k8s.io/v1"
RESOURCES = "/spec/containers/0/resources"


def sandbox(cpu=1, **fields):
    return AgentPod(image="busybox", resources={"cpu": str(cpu)}, **fields)


class Caller:
    """Someone with a token, who places pods in the site's namespace."""

    def __init__(self, agents, site, token):
        self.client = Client(token=token, agent_address=agents.address(NAME))
        self._namespace = site.namespace

    def place(self, pod, **options):
        return self.client.place(pod, namespace=self._namespace, **options)


@pytest.fixture
def agents(shared_agents, site):
    """It has seen the site's one node, which has 4 CPUs and starts no pod."""
    here = {"kubernetes.io/hostname": site.namespace}
    site.create(node(site.namespace, cpu=4, labels={"lahar/simulated": "false"}))
    site.create(agent_pod("first", cpu=0, nodeSelector=here))
    eventually(site.placements)
    site.remove("Pod", "first")
    yield shared_agents
    shared_agents.assert_healthy()


@pytest.fixture
def admin(agents, site):
    caller = Caller(agents, site, site.plane.token)
    with caller.client:
        yield caller


@pytest.fixture
def tenant(agents, site):
    """With no rights."""
    caller = Caller(agents, site, site.new_account("tenant"))
    with caller.client:
        yield caller


@pytest.fixture
def hook(site):
    with PodHook(site) as hook:
        yield hook


@pytest.fixture
def own_queue(agents, site):
    """With 2 CPUs, and known to the agent scheduler."""
    site.create(queue(site.namespace, capability={"cpu": "2"}))
    site.create(agent_pod("queued", cpu=0, annotations={POD_QUEUE_NAME: site.namespace}))
    eventually(site.placements)
    site.remove("Pod", "queued")
    yield site.namespace
    site.plane.request("DELETE", object_path("Queue", site.namespace))


def ask(stack, service, token, stub, method, request):
    with grpc.insecure_channel(stack.address(service), [("grpc.enable_http_proxy", 0)]) as channel:
        call = getattr(stub(channel), method)
        return call(request, timeout=30, metadata=[("authorization", f"Bearer {token}")])


def explain(agents, site, name, token):
    request = gateway_pb2.ExplainRequest(kind="Pod", namespace=site.namespace, name=name)
    return ask(agents, NAME, token, scheduler_pb2_grpc.SchedulerStub, "Explain", request)


def pod_writes(site):
    """Of pods and their subresources, by the server's count. Dry runs are among them."""
    verbs = ("POST", "PUT", "PATCH", "APPLY")
    return sum(site.plane.requests_served(resource="pods", verb=verb) for verb in verbs)


def was_created_bound(site, placed):
    pod = site.get("Pod", placed.name)
    assert (pod["metadata"]["uid"], pod["spec"]["nodeName"]) == (placed.uid, placed.node)
    return PLACED_AHEAD in annotations_of(pod)


def admits(site, pod):
    arguments = ("create", "--dry-run=server", "-f", "-")
    del pod["metadata"]["namespace"]
    return site.kubectl(*arguments, input=json.dumps(pod), check=False).returncode == 0


def test_a_plain_pod_waits_with_its_reason_and_is_bound_once_there_is_room(agents, site):
    site.create(agent_pod("early", cpu=3))
    eventually(site.placements)
    site.create(agent_pod("late", cpu=2))
    condition = site.why_unscheduled("late")
    assert condition["reason"] == "Unschedulable"
    assert "cpu" in condition["message"]
    (event,) = eventually(lambda: site.events("late", "FailedScheduling"))
    assert "cpu" in event["message"]
    gateway = site.plane.token_of(NAMESPACE, f"{RELEASE}-gateway", "lahar")
    explanation = explain(agents, site, "late", gateway)
    assert explanation.waiting
    assert "cpu" in explanation.message

    site.remove("Pod", "early")
    eventually(lambda: site.placements() == {"late": site.namespace})


def test_after_one_dry_run_each_pod_costs_one_write_and_no_event(admin, site):
    before = pod_writes(site)
    placed = [admin.place(sandbox("100m")) for _ in range(5)]
    streamed = admin.client.place_many([sandbox("100m")] * 20, namespace=site.namespace)
    placed += [result for _, result in streamed]
    assert all(each.created and was_created_bound(site, each) for each in placed)
    assert pod_writes(site) - before == 1 + 25

    # Events are written in order, so any about those would come before this one.
    site.create(agent_pod("last", cpu=99))
    eventually(lambda: site.events("last", "FailedScheduling"))
    assert {each["involvedObject"]["name"] for each in site.list("Event")} <= {"first", "last"}


def test_the_answer_waits_for_the_api_server_and_the_room_is_held_meanwhile(admin, site, hook):
    hook.holds = lambda name: name == "slow"
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(admin.place, sandbox(3), name="slow")
        eventually(lambda: hook.held)
        site.create(agent_pod("rival", cpu=2))
        site.why_unscheduled("rival")
        assert not answer.done()
        assert site.get("Pod", "slow") is None
        hook.release()
        assert was_created_bound(site, answer.result())
    assert site.placements().keys() == {"slow"}


def test_a_caller_needs_the_right_to_create_pods_and_no_other(admin, tenant, site, hook):
    admin.place(sandbox(), name="exists")

    def refusal(pod, name):
        with pytest.raises(AccessDeniedError, match='cannot create resource "pods"') as error:
            tenant.place(pod, name=name)
        return str(error.value)

    probes = [
        (sandbox(), "exists"),
        (sandbox(), "absent"),
        (sandbox(99), "a"),
        (sandbox(queue="no"), "b"),
    ]
    assert len({refusal(*each) for each in probes}) == 1

    account = f"{site.namespace}:tenant"
    site.kubectl("create", "role", "creator", "--verb=create", "--resource=pods")
    site.kubectl(
        "create", "rolebinding", "creator", "--role=creator", f"--serviceaccount={account}"
    )
    may = ("auth", "can-i", "create", "pods", f"--as=system:serviceaccount:{account}")
    eventually(lambda: site.kubectl(*may, check=False).returncode == 0)
    placed = tenant.place(sandbox(), name="own")
    assert was_created_bound(site, placed)
    assert [(each["name"], each["userInfo"]["username"]) for each in hook.creates] == [
        ("exists", "admin"),
        ("own", f"system:serviceaccount:{account}"),
    ]
    assert tenant.place(sandbox(), name="own").uid == placed.uid

    site.kubectl("delete", "rolebinding", "creator")
    eventually(lambda: site.kubectl(*may, check=False).returncode)
    refusal(sandbox(), "own")
    refusal(sandbox(), "another")
    assert admin.place(sandbox(2), timeout=10).node == site.namespace


def test_a_repeat_finds_its_pod_even_when_the_quota_is_full(admin, site):
    first = admin.place(sandbox(), request_id="turn-4")
    again = admin.place(sandbox(), request_id="turn-4")
    assert (first.created, again.created, again.uid, again.node) == (
        True,
        False,
        first.uid,
        first.node,
    )
    with pytest.raises(AlreadyExistsError):
        admin.place(sandbox(2), request_id="turn-4")

    site.kubectl("create", "quota", "one", "--hard=pods=1")
    eventually(lambda: "1/1" in site.kubectl("get", "quota").stdout)
    eventually(lambda: not admits(site, agent_pod("more")))
    assert admin.place(sandbox(), request_id="turn-4").uid == first.uid
    with pytest.raises(AccessDeniedError, match="exceeded quota"):
        admin.place(sandbox(), request_id="turn-5")
    assert admin.place(sandbox(), request_id="turn-4").uid == first.uid
    assert site.placements().keys() == {first.name}


def test_like_requests_with_one_name_at_once_make_one_pod(admin, site):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: admin.place(sandbox(), name="same"), range(8)))
    assert {each.uid for each in answers} == {site.get("Pod", "same")["metadata"]["uid"]}
    assert sum(each.created for each in answers) == 1


def test_what_admission_always_adds_is_counted_and_still_costs_one_write(admin, site, hook):
    def patch(pod):
        # As the ServiceAccount plugin does, under another name each time.
        token = {"name": f"kube-api-access-{uuid.uuid4().hex[:5]}", "projected": {"sources": []}}
        mount = {"name": token["name"], "mountPath": "/var/run/secrets"}
        sidecar = {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "1"}}}
        return [
            {"op": "add", "path": "/spec/volumes", "value": [token]},
            {"op": "add", "path": "/spec/containers/0/volumeMounts", "value": [mount]},
            {"op": "add", "path": "/spec/containers/-", "value": sidecar},
        ]

    hook.patch = patch
    assert all(was_created_bound(site, admin.place(sandbox())) for _ in range(2))
    with pytest.raises(DeadlineError):
        admin.place(sandbox(), timeout=2)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (RESOURCES, {"requests": {"cpu": "2"}}),
        ("/spec/nodeSelector", {"lahar/simulated": "false"}),
        ("/metadata/labels", {"team": "a"}),
    ],
)
def test_a_pod_that_comes_back_different_is_made_again_with_no_node(admin, site, hook, path, value):
    assert was_created_bound(site, admin.place(sandbox(), name="before"))
    hook.patch = lambda pod: [{"op": "add", "path": path, "value": value}]
    placed = admin.place(sandbox(), name="after")
    assert placed.created
    assert not was_created_bound(site, placed)
    creates = [(each["name"], "nodeName" in each["object"]["spec"]) for each in hook.creates]
    assert creates == [("before", True), ("after", True), ("after", False)]


@pytest.mark.parametrize("annotation", [POD_QUEUE_NAME, GROUP_NAME])
def test_a_pod_that_comes_back_in_another_queue_or_a_gang_does_not_stay(
    admin, site, hook, own_queue, annotation
):
    site.create(pod_group(own_queue, 1))
    admin.place(sandbox(1.5), name="before")
    site.create(agent_pod("filler", cpu=1, annotations={POD_QUEUE_NAME: own_queue}))
    eventually(lambda: site.placements("filler"))
    path = f"/metadata/annotations/{annotation.replace('/', '~1')}"
    hook.patch = lambda pod: [{"op": "add", "path": path, "value": own_queue}]
    with pytest.raises(DeadlineError):
        admin.place(sandbox(1.5), name="after", timeout=2)
    assert site.placements().keys() == {"before", "filler"}


def test_a_policy_against_pods_with_a_node_costs_one_try_and_holds_no_room(admin, site, hook):
    named = {"apiVersion": ADMISSION, "metadata": {"name": site.namespace}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}}
    policy = {
        "matchConstraints": {
            "resourceRules": [rule | {"operations": ["CREATE"]}],
            "namespaceSelector": here,
        },
        "validations": [{"expression": "!has(object.spec.nodeName)"}],
    }
    binding = {"policyName": site.namespace, "validationActions": ["Deny"]}
    site.plane.apply(
        named | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        named | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    eventually(lambda: not admits(site, agent_pod("bound", nodeName="somewhere")))

    # Two fill the node, so the second fits only if the first is charged once.
    assert not any(was_created_bound(site, admin.place(sandbox(2), timeout=10)) for _ in range(2))
    assert ["nodeName" in each["object"]["spec"] for each in hook.creates] == [True, False, False]


def test_the_room_of_a_pod_that_is_refused_outright_is_free_at_once(admin, site, hook):
    hook.refuses = lambda name: name == "unwanted"
    with pytest.raises(AccessDeniedError, match="policy forbids it"):
        admin.place(sandbox(4), name="unwanted")
    assert admin.place(sandbox(3), timeout=10).node == site.namespace


def test_a_create_that_lands_on_room_that_was_given_away_is_evicted(admin, site):
    admin.place(sandbox(4), name="rightful")
    site.create(agent_pod("late", annotations={PLACED_AHEAD: "true"}, nodeName=site.namespace))
    eventually(lambda: "deletionTimestamp" in site.get("Pod", "late")["metadata"])
    assert "had been given away" in str(site.status("Pod", "late")["conditions"])
    assert "deletionTimestamp" not in site.get("Pod", "rightful")["metadata"]


def test_a_pod_whose_claim_waits_for_it_gets_its_volume_before_its_node(admin, site):
    disks = site.namespace
    site.create(storage_class(disks, provisioner=None), volume(disks, disks), claim("data", disks))
    try:
        manifest = agent_pod("with-data", namespace=site.namespace, volumes=using("data"))
        assert not was_created_bound(site, admin.place(manifest))
        assert site.get("PersistentVolumeClaim", "data")["spec"]["volumeName"] == disks
    finally:
        for kind in ("PersistentVolume", "StorageClass"):
            site.plane.request("DELETE", object_path(kind, disks))


def test_a_queue_is_kept_to_its_capability_and_the_deadline_withdraws_a_pod(admin, site, own_queue):
    with pytest.raises(NotReadyError, match="capability"):
        admin.place(sandbox(3, queue=own_queue))
    first = admin.place(sandbox(2, queue=own_queue))
    with pytest.raises(DeadlineError, match=f"is withdrawn: .*{own_queue}"):
        admin.place(sandbox(queue=own_queue), name="impatient", timeout=2.5)
    assert site.get("Pod", "impatient") is None

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(admin.place, sandbox(queue=own_queue), name="patient")
        site.why_unscheduled("patient")
        site.remove("Pod", first.name)
        assert answer.result().node == site.namespace


def test_a_refused_binding_is_told_and_leaves_the_room_to_others_until_it_passes(agents, site):
    with BindingGate(site) as gate:
        gate.refuses = lambda name: name == "refused"
        site.create(agent_pod("refused", cpu=4))
        eventually(lambda: "policy forbids it" in site.why_unscheduled("refused")["message"])
        site.create(agent_pod("next", cpu=4))
        eventually(lambda: site.placements().keys() == {"next"})
    site.remove("Pod", "next")
    eventually(lambda: site.placements().keys() == {"refused"})


def test_a_user_can_call_neither_explain_nor_the_binder(agents, shared_lahar, site):
    token, stub = site.plane.token, binder_pb2_grpc.BinderStub
    release = binder_pb2.ReleaseRequest(pod=f"{site.namespace}/first", uid="1")
    for call in (
        lambda: explain(agents, site, "first", token),
        lambda: ask(shared_lahar, "binder", token, stub, "Release", release),
        lambda: ask(shared_lahar, "binder", token, stub, "Commit", binder_pb2.CommitRequest()),
    ):
        with pytest.raises(grpc.RpcError) as error:
            call()
        assert error.value.code() is grpc.StatusCode.PERMISSION_DENIED
