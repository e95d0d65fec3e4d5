"""Clients ride out a restart of the gateway, and a change log that has moved on."""

from contextlib import closing
from itertools import islice

import pytest
import redis

from lahar.client import CursorExpiredError, Task
from tests.support.objects import manifest
from tests.support.stack_fixtures import ON_A_SIMULATED_NODE


def changes(watch, count):
    return [(event.type, event.object["metadata"]["name"]) for event in islice(watch, count)]


def redis_of(stack):
    address = stack.services["redis"]["address"]
    if address.startswith("/"):
        return redis.Redis(unix_socket_path=address)
    password = (stack.home / "redis/redis.conf").read_text().split()[-1]
    return redis.from_url(f"redis://:{password}@{address}")


def test_a_submit_and_a_watch_both_outlast_a_restart_of_the_gateway(stack, client, namespace):
    with closing(client.watch("jobs", namespace=namespace, bookmarks=True)) as watch:
        assert next(watch).type == "BOOKMARK"
        stack.crash("gateway")
        task = Task(image="busybox", node_selector=ON_A_SIMULATED_NODE)
        job = client.submit_job(task, namespace=namespace)
        assert changes((event for event in watch if event.object), 1) == [("ADDED", job.name)]
    assert len(client.list("jobs", namespace=namespace)) == 1


def test_a_watch_whose_cursor_expired_is_told_the_difference(stack, client, namespace):
    def apply(*names, **data):
        client.apply(*(manifest("ConfigMap", name, namespace, data=data) for name in names))

    apply("changed", "gone", "reborn", "same")
    with closing(client.watch("cm", namespace=namespace, bookmarks=True)) as watch:
        *_, bookmark = islice(watch, 5)
        # The watch is not being read, so it learns of the restart only after all that follows.
        stack.crash("gateway")
        apply("changed", new="value")
        client.delete("cm", "gone", namespace=namespace)
        client.delete("cm", "reborn", namespace=namespace)
        apply("reborn", "young")
        with redis_of(stack) as store:
            assert store.xtrim("lahar:log", maxlen=1, approximate=False)

        assert changes((event for event in watch if event.object), 5) == [
            ("MODIFIED", "changed"),
            ("DELETED", "reborn"),
            ("ADDED", "reborn"),
            ("ADDED", "young"),
            ("DELETED", "gone"),
        ]
    with pytest.raises(CursorExpiredError):
        next(client.watch("cm", namespace=namespace, cursor=bookmark.cursor))


def test_a_watch_can_go_on_from_an_earlier_watchs_cursor(client, namespace):
    client.apply(manifest("ConfigMap", "before", namespace))
    _, bookmark = islice(client.watch("cm", namespace=namespace, bookmarks=True), 2)
    client.apply(manifest("ConfigMap", "after", namespace))
    watch = client.watch("cm", namespace=namespace, cursor=bookmark.cursor)
    assert changes(watch, 1) == [("ADDED", "after")]
