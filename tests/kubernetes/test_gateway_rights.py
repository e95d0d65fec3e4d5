"""Through the gateway, a caller can do what Kubernetes allows it, and no more."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from lahar import client as lahar
from lahar.client import Task
from tests.kubernetes.gateway_users import RBAC, READ, WRITE, grant, names
from tests.support.hypernodes import leaf
from tests.support.kube_site import Site
from tests.support.objects import job, manifest, node, pod, queue, task
from tests.support.waiting import eventually


def test_a_tenant_submits_follows_and_deletes_its_own_job(tenant, site):
    grant(site, READ + WRITE, "jobs", "podgroups", "pods", "pods/log", "events")
    work = Task(image="busybox", resources={"cpu": 1}, replicas=2)
    assert tenant.submit_job(work, name="train").created
    assert not tenant.submit_job(work, name="train").created
    eventually(lambda: tenant.explain("job", "train").reason == "DoesNotFitCluster")

    site.create(node("a"))
    tenant.run("wait", "job/train", "--for=condition=Running")
    assert names(tenant.list("pods")) == ["train-default0-0", "train-default0-1"]
    assert (
        "2 of its pods have no logs: their nodes are simulated"
        in tenant.run("logs", "job/train").stderr
    )
    assert tenant.run("delete", "job/train").stdout == 'job.batch.volcano.sh "train" deleted\n'
    assert not site.list("Job")
    with pytest.raises(lahar.NotFoundError, match="Job 'train' not found"):
        tenant.delete("job", "train")


def test_explain_counts_the_jobs_that_the_caller_may_not_list(admin, tenant, site):
    grant(site, READ, "jobs", "podgroups", "pods")
    neighbour = Site(site.plane)
    try:
        site.create(node("secret-node", cpu=2), job("own"))
        neighbour.create(job("secret-job"))
        eventually(lambda: site.placements().get("own-w-0"))
        eventually(lambda: neighbour.placements().get("secret-job-w-0"))
        site.create(job("train", task(cpu=2)))
        eventually(lambda: admin.explain("job", "train").reason == "NotEnoughResources")

        seen_by_all = admin.explain("job", "train")
        assert {each.name for each in seen_by_all.in_the_way} == {"own", "secret-job"}
        assert seen_by_all.suggestions[0].more_nodes[0].like == "secret-node"
        why = tenant.explain("job", "train")
        assert ([each.name for each in why.in_the_way], why.hidden_in_the_way) == (["own"], 1)
        prose = tenant.run("explain", "job/train").stdout
        assert "1 that you may not list" in prose and "add 1 node with cpu 2" in prose
        for text in (str(why), prose):
            assert "secret" not in text and neighbour.namespace not in text
    finally:
        neighbour.clear()


@pytest.mark.parametrize(
    "call",
    [
        lambda user: user.get("secret", "key"),
        lambda user: user.get("pod", "absent"),
        lambda user: user.list("secrets"),
        lambda user: user.list("pods"),
        lambda user: user.list("nodes"),
        lambda user: next(user.watch("pods")),
        lambda user: next(user.watch("jobs")),
        lambda user: user.explain("pod", "solo"),
        lambda user: next(user.logs("solo")),
        lambda user: user.delete("pod", "solo"),
        lambda user: user.submit_job(Task(image="busybox"), name="train"),
        lambda user: user.apply(manifest("Secret", "key", stringData={"a": "b"}), dry_run=True),
    ],
)
def test_a_token_without_rights_can_do_nothing(tenant, site, call):
    site.create(pod("solo"), manifest("Secret", "key", stringData={"a": "b"}))
    with pytest.raises(lahar.AccessDeniedError, match=f"{site.namespace}:tenant"):
        call(tenant)


def test_one_right_gives_no_other(tenant, admin, site):
    site.create(job("train"))
    eventually(lambda: admin.list("pods"))
    grant(site, ["get"], "jobs")
    described = tenant.run("describe", "job/train").stdout
    for part in ("Pods", "Waiting", "Events"):
        assert f"{part + ':':<13} not known" in described
    assert "train-w-0" not in described

    grant(site, ["list", "get"], "pods")
    assert names(tenant.list("pods")) == ["train-w-0"]
    for call in (
        lambda: tenant.list("pods", all_namespaces=True),
        lambda: tenant.list("pods", namespace="kube-system"),
        lambda: next(tenant.watch("pods")),
        lambda: next(tenant.logs("train-w-0")),
        lambda: tenant.apply(job("train", task("w", 2))),
    ):
        with pytest.raises(lahar.AccessDeniedError):
            call()


def test_validation_tells_nothing_of_queues_that_the_caller_may_not_list(tenant, site):
    grant(site, READ + WRITE, "jobs")
    site.create(queue(site.namespace))
    for name in (site.namespace, site.namespace[:-1]):
        (result,) = tenant.apply(job("train", queue=name, priorityClassName="x"), dry_run=True)
        assert (result.action, result.warnings) == ("created", ())


def test_a_watch_of_the_mirror_ends_when_its_right_is_taken_away(tenant, site):
    grant(site, ["watch"], "pods")
    site.create(pod("solo"))
    events = tenant.watch("pods")
    assert next(events).object["metadata"]["name"] == "solo"
    site.plane.request("DELETE", f"{RBAC}/namespaces/{site.namespace}/rolebindings")

    def has_ended_after_a_change():
        site.patch("Pod", "solo", {"metadata": {"labels": {"change": uuid.uuid4().hex}}})
        return drained.done()

    with ThreadPoolExecutor() as pool:
        drained = pool.submit(list, islice(events, 1000))
        eventually(has_ended_after_a_change)
    assert isinstance(drained.exception(), lahar.AccessDeniedError)


def test_the_topology_shows_no_more_than_its_caller_may_list(admin, tenant, site):
    name = site.namespace
    site.create(node("a"), leaf(name, "a"), pod("p", nodeName="a"))

    def shown_to(user):
        result = user.run_outside("topology", name, check=False)
        return result.stdout.split()[12:14], result.stderr

    try:
        eventually(lambda: shown_to(admin) == (["0", "1/8"], ""))
        assert "hypernodes" in shown_to(tenant)[1]

        site.kubectl("create", "clusterrole", name, "--verb=list", "--resource=hypernodes,nodes")
        flags = f"--clusterrole={name}", f"--serviceaccount={name}:tenant"
        site.kubectl("create", "clusterrolebinding", name, *flags)
        eventually(lambda: shown_to(tenant)[0] == ["?", "?/8"])
    finally:
        site.remove("HyperNode", name)
