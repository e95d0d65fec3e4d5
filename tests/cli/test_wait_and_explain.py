import json

import pytest

from lahar.api.errors import LaharError
from lahar.cli.jsonpath import JsonPath
from tests.support.objects import manifest, queue
from tests.support.stack_fixtures import shell_job, simulated_job, simulated_pod
from tests.support.waiting import eventually


def test_waiting_for_a_phase_a_condition_and_a_field(lahar, client, namespace):
    client.apply(simulated_job("short", namespace, run_for="1s"), simulated_job("long", namespace))
    done = lahar("wait", "job/short", "--for=condition=Completed")
    assert done.stdout == "job.batch.volcano.sh/short condition met\n"
    lahar("wait", "job", "long", "--for=jsonpath={.status.running}=1")
    lahar("wait", "pods", "-l", "volcano.sh/job-name=long", "--for=condition=ready", "--timeout=0")


def test_waiting_for_deletion(stack, lahar, error_of, client, namespace):
    client.apply(simulated_job("train", namespace))
    assert "timed out" in error_of("wait", "job/train", "--for=delete", "--timeout=100ms")
    with stack.spawn("wait", "job/train", "--for=delete", "-n", namespace) as wait:
        client.delete("job", "train", namespace=namespace)
        assert wait.wait() == 0


def test_wait_fails_as_soon_as_one_job_has_ended_otherwise(error_of, client, namespace):
    failing = simulated_job("fails", namespace, run_for="0s", exit_code=3)
    client.apply(simulated_job("endless", namespace), failing)
    error = error_of("wait", "jobs", "--all", "--for=condition=Completed", "--timeout=-1s")
    assert "job/fails has ended as Failed" in error


def test_a_timeout_says_how_things_stand(error_of, client, namespace):
    client.apply(simulated_job("huge", namespace, cpu=1000))
    error = error_of("wait", "job/huge", "--for=condition=Running", "--timeout=100ms")
    assert "timed out waiting for job/huge, which is Pending" in error


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--for=condition=Runing"], "the nearest valid one is 'Running'"),
        (["--for=done"], "is not delete, condition="),
        (["--for=delete", "--timeout=5"], "not a duration"),
        (["--for=condition=Running"], "absent"),
    ],
)
def test_a_wait_that_could_never_end_is_refused(error_of, flags, cause):
    assert cause in error_of("wait", "job/absent", *flags)


def test_json_paths():
    obj = {"a": {"x.y/z": "v", "list": [{"type": "A", "n": 1}, {"type": "B", "n": True}]}}
    assert JsonPath(r"{.a.x\.y/z}").texts_in(obj) == ["v"]
    assert JsonPath("{.a['x.y/z']}").texts_in(obj) == ["v"]
    assert JsonPath("a.list[-2].n").texts_in(obj) == ["1"]
    assert JsonPath('{.a.list[?(@.type=="B")].n}').texts_in(obj) == ["true"]
    assert JsonPath("{.a.list[2].n}").texts_in(obj) == []
    with pytest.raises(LaharError, match=r"bad JSONPath at '\.\.n'"):
        JsonPath("{.a..n}")


def test_explain_gives_the_cause_and_the_remedy(lahar, error_of, client, namespace):
    client.apply(simulated_job("huge", namespace, cpu=1000), simulated_job("fits", namespace))
    client.wait("job", "fits", "Running", namespace=namespace, timeout=30)
    eventually(lambda: "cpu" in client.explain("job", "huge", namespace=namespace).message)

    why = json.loads(lahar("explain", "job/huge", "-o", "json").stdout)
    assert why["waiting"] and why["remedy"] and "cpu" in why["message"]
    prose = lahar("explain", "huge").stdout
    assert prose.startswith(f"job/huge is waiting: {why['reason']}\n") and why["remedy"] in prose
    assert lahar("explain", "pod/fits-w-0").stdout.startswith("pod/fits-w-0 is not waiting")
    assert "absent" in error_of("explain", "podgroup/absent")


def test_explain_names_the_job_in_the_way_and_a_change_that_works(lahar, client, namespace):
    first, second = (simulated_job(name, namespace, replicas=3) for name in ("first", "second"))
    for each in (first, second):
        each["spec"] |= {"queue": namespace, "runningEstimate": "1h"}
    client.apply(queue(namespace, capability={"cpu": "40m"}), first)
    client.wait("job", "first", "Running", namespace=namespace, timeout=30)
    client.apply(second)
    eventually(lambda: client.explain("job", "second", namespace=namespace).reason == "QueueLimit")

    why = json.loads(lahar("explain", "job/second", "-o", "json").stdout)
    assert why["place"] == {"queue": namespace, "position": 1, "waiting": 1}
    amounts = {"asked": "30m", "used": "30m", "held": "0", "allowed": "40m"}
    assert why["limit"] == {"queue": namespace, "name": "capability", "resource": "cpu"} | amounts
    (obstacle,) = why["inTheWay"]
    assert obstacle["name"] == "first" and 0 < obstacle["endsBy"] - why["at"] <= 3600
    prose = lahar("explain", "pod/second-w-0").stdout
    assert f"job {namespace}/first: 2 pods in the quota that it needs, estimated to end in" in prose
    assert f"- set the queue {namespace}'s capability for cpu to 60m, from 40m" in prose

    (more,) = why["suggestions"][0]["moreQuota"]
    client.apply(queue(namespace, capability={"cpu": more["needed"]}))
    client.wait("job", "second", "Running", namespace=namespace, timeout=30)


def test_a_job_whose_pod_cannot_start_on_its_node_is_explained(lahar, client, namespace):
    blocked = shell_job("blocked", "true", namespace=namespace)
    (container,) = blocked["spec"]["tasks"][0]["template"]["spec"]["containers"]
    container["envFrom"] = [{"configMapRef": {"name": "settings"}}]
    client.apply(blocked)
    eventually(lambda: "'settings' does not exist" in lahar("explain", "job/blocked").stdout)

    # Its binaryData, with a byte that no variable can hold, is only for files.
    client.apply(manifest("ConfigMap", "settings", namespace, binaryData={"blob": "AAEC"}))
    lahar("wait", "job/blocked", "--for=condition=Completed")


def test_a_job_whose_pods_name_is_taken_says_so(lahar, client, namespace):
    client.apply(simulated_pod("clash-w-0", namespace), simulated_job("clash", namespace))
    eventually(lambda: client.explain("job", "clash", namespace=namespace).reason == "NameInUse")
