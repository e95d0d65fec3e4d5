from tests.support.objects import manifest, pod_group, queue


def test_a_tree_of_queues_is_closed_drained_and_opened(stack, client, namespace):
    org, team, idle = (f"{namespace}-{name}" for name in ("org", "team", "idle"))
    client.apply(
        manifest("Queue", org, labels={"a": "b"}, spec={"capability": {"cpu": 4}}),
        *(queue(name, parent=org) for name in (team, idle)),
        pod_group("work", 1, team, namespace),
    )
    before = client.wait("queue", org, "Open", timeout=30)

    assert stack.run("queue", "close", org).stdout == f"queue.scheduling.volcano.sh/{org} closed\n"
    client.wait("queue", team, "Closing", timeout=30)
    client.wait("queue", idle, "Closed", timeout=30)
    assert stack.run("queue", "close", org).stdout.endswith(" unchanged\n")
    refused = stack.run("queue", "open", team, check=False)
    assert refused.returncode and f"queue '{org}', which is above it, is closed" in refused.stderr

    client.delete("podgroup", "work", namespace=namespace)
    client.wait("queue", org, "Closed", timeout=30)
    stack.run("queue", "close", idle)
    assert stack.run("queue", "open", org).stdout.endswith(" opened\n")

    client.wait("queue", team, "Open", timeout=30)
    assert client.get("queue", idle)["status"]["state"] == "Closed"
    after = client.get("queue", org)
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], {"a": "b"})


def test_root_and_a_queue_that_is_not_there_are_not_closed(stack):
    assert "root queue cannot be closed" in stack.run("queue", "close", "root", check=False).stderr
    assert "not found" in stack.run("queue", "close", "absent", check=False).stderr
