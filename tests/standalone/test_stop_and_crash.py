"""What becomes of jobs and processes when the whole stack goes."""

import os
import signal

import pytest

from tests.support.stack import Stack, is_alive
from tests.support.stack_fixtures import shell_job, simulated_job
from tests.support.waiting import eventually

# Notes each start, and each SIGTERM, and runs until it is told to finish or its folder goes.
WORK = """
trap 'echo stopped >> "$1/notes"; exit 1' TERM
echo started >> "$1/notes"
while [ -d "$1" ] && [ ! -e "$1/finish" ]; do sleep 0.1; done
"""


@pytest.fixture
def stack(tmp_path):
    with Stack(tmp_path / "home", "--simulated-nodes", 1, "--local-node") as stack:
        stack.client.apply(shell_job("work", WORK, tmp_path))
        eventually(lambda: notes(tmp_path) == ["started"])
        yield stack
        (tmp_path / "finish").touch()


def notes(folder):
    return (folder / "notes").read_text().split() if (folder / "notes").exists() else []


def finish(stack, folder):
    (folder / "finish").touch()
    return stack.client.wait("job", "work", "Completed", timeout=60)


def test_ctrl_c_ends_pods_gracefully_and_they_run_again_at_the_next_start(stack, tmp_path):
    pids = stack.pids.values()
    assert "`image` is not used" in stack.output
    os.killpg(stack.process.pid, signal.SIGINT)

    assert stack.process.wait(60) == 0
    assert notes(tmp_path) == ["started", "stopped"]
    assert not any(map(is_alive, pids))
    assert not (stack.home / "address").exists()
    assert "warning" not in stack.output.partition("Stopping")[2]

    stack.start()
    assert not finish(stack, tmp_path)["status"].get("retryCount")
    assert notes(tmp_path) == ["started", "stopped", "started"]

    stack.process.send_signal(signal.SIGHUP)
    assert stack.process.wait(60) == 0


def test_after_kill_9_of_everything_each_acknowledged_job_carries_on(stack, tmp_path):
    names = [f"job-{index}" for index in range(20)]
    for name in names:
        stack.client.apply(simulated_job(name, replicas=2, run_for="1s"))
    stack.kill()

    stack.start()
    for name in names:
        stack.client.wait("job", name, "Completed", timeout=60)
    finish(stack, tmp_path)
    assert notes(tmp_path) == ["started"]


def test_kill_9_of_the_supervisor_takes_its_services_along_but_not_the_pods(stack, tmp_path):
    pids = stack.pids.values()
    stack.process.kill()
    stack.process.wait()
    eventually(lambda: not any(map(is_alive, pids)))

    # Nor does a start that fails cost the pod.
    assert stack.run("up", "--port", 0, "--config", tmp_path / "absent", check=False).returncode

    stack.start()
    finish(stack, tmp_path)
    assert notes(tmp_path) == ["started"]


def test_a_second_ctrl_c_does_not_wait_for_a_stubborn_pod(stack, tmp_path):
    stubborn = shell_job("stubborn", WORK.replace("; exit 1", ""), tmp_path)
    stubborn["spec"]["tasks"][0]["template"]["spec"]["terminationGracePeriodSeconds"] = 3600
    stack.client.apply(stubborn)
    eventually(lambda: notes(tmp_path).count("started") == 2)

    def press_ctrl_c():
        stack.process.send_signal(signal.SIGINT)
        return stack.process.poll() is not None

    eventually(press_ctrl_c)
    assert not (stack.home / "address").exists()
