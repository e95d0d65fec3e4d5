"""Taking over what Volcano left. Its objects are made here as its v1.14 controllers write them."""

from contextlib import contextmanager

from tests.support.objects import job, manifest, node, pod, pod_group, task
from tests.support.waiting import eventually

SINCE = "2026-01-01T00:00:00Z"
SCHEDULED = {
    "type": "Scheduled",
    "status": "True",
    "reason": "tasks in gang are ready to be scheduled",
    "transitionID": "5c1e5c2e-6f0b-4d6e-8b77-0d1c9a3e1f10",
    "lastTransitionTime": SINCE,
}


@contextmanager
def before_lahar(stack):
    for name in ("controllers", "batch-scheduler"):
        stack.kill(name)
    try:
        yield
    finally:
        stack.start("controllers", "batch-scheduler")


def left_by_volcano(site, name, nodes, phase="Running", **spec):
    """A job with a pod of two CPUs for each of `nodes`. None stands for one that is not bound."""
    size = len(nodes)
    workers = task("w", size, size, cpu=2, terminationGracePeriodSeconds=0)
    (made,) = site.create(
        job(name, workers, minAvailable=size, queue="default", schedulerName="volcano", **spec)
    )
    uid = made["metadata"]["uid"]
    owner = {key: made[key] for key in ("apiVersion", "kind")} | {"name": name, "uid": uid}

    def owned(obj):
        obj["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        return obj

    cpus = str(2 * size)
    quota = {"cpu": cpus, "requests.cpu": cpus, "pods": str(size), "count/pods": str(size)}
    group = pod_group(f"{name}-{uid}", size, minResources=quota, minTaskMember={"w": size})
    is_whole = all(nodes)
    group["status"] = (
        {"phase": "Running", "conditions": [SCHEDULED]} if is_whole else {"phase": "Inqueue"}
    )
    site.create(owned(group))
    if "svc" in spec.get("plugins", ()):
        site.create(owned(manifest("ConfigMap", f"{name}-svc", data={"w.host": "kept"})))
    for index, place in enumerate(nodes):
        role = {"volcano.sh/task-spec": "w", "volcano.sh/job-name": name}
        placed = {"nodeName": place} if place else {}
        member = pod(
            f"{name}-w-{index}",
            f"{name}-{uid}",
            labels=role,
            annotations=role,
            cpu=2,
            terminationGracePeriodSeconds=0,
            **placed,
        )
        site.create(owned(member))
    status = {
        "state": {"phase": phase, "lastTransitionTime": SINCE},
        "version": 2,
        "retryCount": 1,
        "controlledResources": {"plugin-env": "env"},
    }
    site.patch("Job", name, {"status": status}, "/status")


def uids(site, kind):
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in site.list(kind)}


def test_what_volcano_left_runs_on_and_is_finished_by_lahar(site, shared_lahar):
    restart = [{"event": "PodEvicted", "action": "RestartJob"}]
    with before_lahar(shared_lahar):
        site.create(node("a", cpu=8), node("b", cpu=8))
        left_by_volcano(site, "plain", ["a", "a"])
        left_by_volcano(site, "fancy", ["a", "a"], policies=restart, plugins={"ssh": [], "svc": []})
        left_by_volcano(site, "half", ["b", None], phase="Pending")
        left_by_volcano(site, "aborting", ["b"], phase="Aborting")
        left_by_volcano(site, "aborted", [None], phase="Aborted")
        pods, groups = uids(site, "Pod"), uids(site, "PodGroup")

    eventually(lambda: site.job_state("half")["phase"] == "Running")
    eventually(lambda: site.job_state("aborting")["phase"] == "Aborted")
    eventually(lambda: len(site.list("Pod")) == 6 and len(site.list("PodGroup")) == 3)
    assert uids(site, "Pod").items() <= pods.items()
    assert uids(site, "PodGroup").items() <= groups.items()
    assert site.placements("half") == {"half-w-0": "b", "half-w-1": "b"}
    assert site.get("ConfigMap", "fancy-svc")["data"] == {"w.host": "kept"}

    eventually(lambda: site.status("Job", "fancy").get("running") == 2)
    status = site.status("Job", "fancy")
    assert (status["state"]["phase"], status["state"]["reason"]) == ("Running", "NotSupported")
    assert (status["version"], status["retryCount"]) == (2, 1)
    assert status["controlledResources"] == {"plugin-env": "env"}

    site.apply(job("new", task(cpu=8)))
    assert site.why_unscheduled("new-w-0")["reason"] == "Unschedulable"
    for name in site.placements(("plain", "fancy")):
        site.patch("Pod", name, {"status": {"phase": "Succeeded"}}, "/status")
    eventually(lambda: site.placements("new") == {"new-w-0": "a"})
    for name in ("plain", "fancy"):
        eventually(lambda: site.job_state(name)["phase"] == "Completed")  # noqa: B023
