from tests.support.stack_fixtures import shell_job, simulated_job


def test_logs_of_a_pod_and_of_a_job(lahar, error_of, client, namespace):
    script = "echo '[red]first'; printf 'last of %s' $VC_TASK_INDEX"
    client.apply(shell_job("talk", script, namespace=namespace, replicas=2))
    client.wait("job", "talk", "Completed", namespace=namespace, timeout=60)

    assert lahar("logs", "talk-w-1", "-c", "main").stdout == "[red]first\nlast of 1"
    assert lahar("logs", "job/talk", "--tail", "1").stdout.splitlines() == [
        "[talk-w-0] last of 0",
        "[talk-w-1] last of 1",
    ]
    assert "the nearest valid one is 'main'" in error_of("logs", "job/talk", "-c", "mian")


def test_following_a_job_shows_lines_as_they_come_until_it_ends(stack, client, namespace, tmp_path):
    script = 'echo begun; until [ -e "$1" ]; do sleep 0.1; done; echo ended'
    client.apply(shell_job("slow", script, tmp_path / "go", namespace=namespace, replicas=2))
    with stack.spawn("logs", "-f", "job/slow", "-n", namespace) as logs:
        first = {logs.stdout.readline() for _ in range(2)}
        (tmp_path / "go").touch()
        rest = sorted(logs.stdout)
    assert first == {"[slow-w-0] begun\n", "[slow-w-1] begun\n"}
    assert (rest, logs.returncode) == (["[slow-w-0] ended\n", "[slow-w-1] ended\n"], 0)


def test_asking_for_logs_that_are_not_there(error_of, client, namespace):
    client.apply(simulated_job("huge", namespace, cpu=1000))
    assert "see `lahar explain job/huge`" in error_of("logs", "job/huge")
    assert "absent" in error_of("logs", "absent")
    assert "queues do not" in error_of("logs", "queue/default")


def test_a_simulated_jobs_lack_of_logs_is_one_line(lahar, client, namespace):
    client.apply(simulated_job("quiet", namespace, replicas=3))
    client.wait("job", "quiet", "Running", namespace=namespace)
    assert lahar("logs", "job/quiet").stderr.splitlines() == [
        "warning: 3 of its pods have no logs: their nodes are simulated"
    ]
