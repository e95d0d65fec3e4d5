import json
import sys

from tests.node_runner.harness import FOREVER, NODE_NAME, local_pod, shell, state_of
from tests.support.objects import manifest


async def test_a_pod_ends_with_its_commands_true_exit_code(either_node):
    node = either_node
    await node.create(
        local_pod("good", "pwd; echo err >&2", {"workingDir": str(node.files)}),
        local_pod("bad", "exit 1"),
        local_pod("shot", "kill -SEGV $$$$"),
    )

    good, bad, shot = [await node.ended(name) for name in ("good", "bad", "shot")]

    assert (good["phase"], bad["phase"], shot["phase"]) == ("Succeeded", "Failed", "Failed")
    endings = [state_of(each)["terminated"] for each in (good, bad, shot)]
    assert [(each["exitCode"], each["reason"]) for each in endings] == [
        (0, "Completed"),
        (1, "Error"),
        (139, "Error"),
    ]
    assert await node.logs("good") == f"{node.files}\nerr\n"
    assert len({each["podIP"] for each in (good, bad, shot)}) == 3
    assert "`image` is not used" in (await node.warnings())["ImageNotUsed"]
    assert "`image` is not used" in node.service.log.read_text()


async def test_a_command_that_cannot_run_fails_with_the_cause(either_node):
    node = either_node
    script = node.files / "from-windows.sh"
    script.write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    script.chmod(0o755)
    causes = {
        "none": ({"command": []}, "container main has no command"),
        "absent": ({"command": ["no-such"]}, "the command 'no-such' does not exist"),
        "data": ({"command": ["/etc/passwd"]}, "'/etc/passwd': Permission denied"),
        "crlf": ({"command": [str(script)]}, "the interpreter that"),
        "lost": ({"workingDir": "/no/such"}, "cannot enter the workingDir '/no/such'"),
    }
    await node.create(*(local_pod(name, "true", fields) for name, (fields, _) in causes.items()))

    for name, (_, cause) in causes.items():
        status = await node.ended(name)
        assert status["phase"] == "Failed"
        assert cause in status["message"]
        assert cause in state_of(status)["terminated"]["message"]


async def test_a_pod_gets_its_variables_and_none_of_the_runners(idle_node):
    node = idle_node.start(LAHAR_LOG_LEVEL="info", CLOUD_PASSWORD="hunter2")
    container = {
        "command": [sys.executable, "-c"],
        "args": ["import json, os, sys; print(json.dumps([sys.argv, {**os.environ}]))", "$(URL);"],
        "envFrom": [{"prefix": "C_", "configMapRef": {"name": "settings"}}],
        "env": [
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "api"}}},
            {"name": "URL", "value": "$(IP):$(C_port)"},
        ],
    }
    await node.create(
        manifest("ConfigMap", "settings", data={"port": "80"}),
        manifest("Secret", "keys", data={"api": "c8OpY3JldA=="}),
        local_pod("p", "", container),
    )

    arguments, variables = json.loads(await node.output("p"))

    address = (await node.ended("p"))["podIP"]
    assert arguments[1:] == [f"{address}:80;"]
    expected = {"KEY": "sécret", "NODE": NODE_NAME, "HOSTNAME": "p", "CUDA_VISIBLE_DEVICES": ""}
    assert expected.items() <= variables.items()
    assert not [name for name in variables if name.startswith(("LAHAR_", "CLOUD_"))]


async def test_a_container_waits_for_its_secret_and_starts_when_it_appears(node):
    await node.create(local_pod("p", "echo $word", {"envFrom": [{"secretRef": {"name": "late"}}]}))

    status = await node.status("p", bool)
    assert status["phase"] == "Pending"
    assert state_of(status)["waiting"] == {
        "reason": "CreateContainerConfigError",
        "message": "Secret 'late' does not exist",
    }

    await node.create(manifest("Secret", "late", data={"word": "aGk="}))
    assert await node.output("p") == "hi\n"


async def test_init_containers_run_in_order_and_a_sidecar_lasts_until_the_end(node):
    diary = node.files / "diary"
    sidecar = f"trap 'echo sidecar >> {diary}; exit' TERM; touch {node.files}/up; {FOREVER}"
    inits = [
        shell(f"sleep 0.2; echo first >> {diary}", "first"),
        shell(sidecar, "side", restartPolicy="Always"),
        shell(f"{node.wait_for('up')}; echo second >> {diary}", "second"),
    ]
    await node.create(
        local_pod("p", f"echo main >> {diary}", initContainers=inits),
        local_pod("broken", f"echo never >> {diary}", initContainers=[shell("exit 4", "setup")]),
    )

    assert (await node.ended("p"))["phase"] == "Succeeded"
    assert (await node.ended("broken"))["message"] == "container setup exited with code 4"
    assert diary.read_text().split() == ["first", "second", "main", "sidecar"]


async def test_containers_restart_as_the_policy_says(node):
    second_try = "[ -e tried ] && exit 0; touch tried; exit 7"
    by_default = local_pod("always", "true")
    del by_default["spec"]["restartPolicy"]
    await node.create(local_pod("retried", second_try, restartPolicy="OnFailure"), by_default)

    retried = await node.ended("retried")
    (container,) = retried["containerStatuses"]
    assert (retried["phase"], container["restartCount"]) == ("Succeeded", 1)
    assert container["lastState"]["terminated"]["exitCode"] == 7

    def backs_off_again(status):
        return status["containerStatuses"][0]["restartCount"] and "waiting" in state_of(status)

    always = await node.status("always", backs_off_again)
    assert (always["phase"], state_of(always)["waiting"]["reason"]) == (
        "Running",
        "CrashLoopBackOff",
    )


async def test_a_pod_fails_at_its_deadline_even_if_it_then_exits_cleanly(node):
    await node.create(local_pod("p", f"trap 'exit 0' TERM; {FOREVER}", activeDeadlineSeconds=1))

    status = await node.ended("p")

    assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")


async def test_what_is_not_acted_on_is_named_or_fails_the_pod(node):
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    await node.create(
        local_pod("probed", "true", {"livenessProbe": {"exec": {"command": ["true"]}}}),
        local_pod("remote", "true", mounts, volumes=[{"name": "data", "nfs": {"path": "/"}}]),
    )

    assert (await node.ended("probed"))["phase"] == "Succeeded"
    assert "volume data is of type nfs" in (await node.ended("remote"))["message"]
    events = (await node.snapshot.page("Event", "default/probed")).records
    assert any("spec.containers[0].livenessProbe" in each.decode()["message"] for each in events)


async def test_a_misplaced_field_in_one_pod_stops_no_other(either_node):
    node = either_node
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/data"}]}
    await node.create(
        local_pod("volume", "true", mount, volumes=[{"name": "v", "secretRef": "s"}]),
        local_pod("env", "true", {"envFrom": [{"secret": "s"}]}),
        local_pod("good", "true"),
    )
    phases = [(await node.ended(name))["phase"] for name in ("volume", "env", "good")]
    assert phases == ["Failed", "Succeeded", "Succeeded"]
