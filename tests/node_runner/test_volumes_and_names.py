import sys
import uuid
from pathlib import Path

from tests.node_runner.harness import local_pod, shell, state_of
from tests.support.objects import manifest

SETTINGS = manifest("ConfigMap", "settings", data={"a": "one\n", "b": "two\n"})
FROM_SETTINGS = {"name": "settings", "configMap": {"name": "settings"}}


def mounting(*mounts):
    """Each mount is a volume's name, a path, and perhaps more fields."""
    return {
        "volumeMounts": [
            {"name": name, "mountPath": str(path), **(more[0] if more else {})}
            for name, path, *more in mounts
        ]
    }


def absent_from_host(*paths):
    return not any(Path(path).exists() for path in paths)


async def test_volumes_appear_at_new_paths_and_the_host_gains_nothing(sandboxed_node):
    node = sandboxed_node
    new = f"lahar-{uuid.uuid4().hex}"
    (node.files / "kept").write_text("host\n")
    item = {"key": "api", "path": "deep/key", "mode": 0o400}
    volumes = [
        FROM_SETTINGS,
        {"name": "keys", "secret": {"secretName": "keys", "items": [item]}},
        {"name": "work", "emptyDir": {}},
    ]
    mounts = mounting(
        ("settings", f"/etc/{new}"),
        ("settings", node.files / "single", {"subPath": "b"}),
        ("work", f"/{new}/work"),
        ("keys", f"/{new}/work/keys"),
    )
    script = f"""set -e
        cat /etc/{new}/a {node.files}/single {node.files}/kept /{new}/work/note
        stat -c %a /{new}/work/keys/deep/key
        grep -c ^root: /etc/passwd
        touch /etc/{new}/more 2>/dev/null || echo read-only"""
    writer = shell(f"echo shared > /{new}/note", "writer", **mounting(("work", f"/{new}")))
    await node.create(
        SETTINGS,
        manifest("Secret", "keys", data={"api": "aGk="}),
        local_pod("p", script, mounts, volumes=volumes, initContainers=[writer]),
    )

    output = await node.output("p")

    assert output.split() == ["one", "two", "host", "shared", "400", "1", "read-only"]
    assert absent_from_host(f"/etc/{new}", f"/{new}", node.files / "single")


async def test_a_host_path_is_written_through_but_never_given_a_mount_point(sandboxed_node):
    node = sandboxed_node
    volumes = [FROM_SETTINGS, {"name": "out", "hostPath": {"path": str(node.files)}}]
    both_ways = mounting(("out", "/rw"), ("out", "/ro", {"readOnly": True}))
    nested = mounting(("out", "/rw"), ("settings", "/rw/settings"))
    await node.create(
        SETTINGS,
        local_pod("writes", "touch /rw/result; touch /ro/other", both_ways, volumes=volumes),
        local_pod("nested", "true", nested, volumes=volumes),
    )

    assert "Read-only file system" in await node.output("writes")
    waiting = state_of(await node.status("nested", bool))["waiting"]
    assert f"create {node.files}/settings first" in waiting["message"]
    assert [each.name for each in node.files.iterdir()] == ["result"]

    (node.files / "settings").mkdir()
    assert (await node.ended("nested"))["phase"] == "Succeeded"


async def test_a_memory_volume_is_in_memory_and_is_freed_when_the_pod_ends(sandboxed_node):
    volumes = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    script = "stat -f -c %T /dev/shm; readlink $POD_VOLUMES/shm"
    await sandboxed_node.create(
        local_pod("p", script, mounting(("shm", "/dev/shm")), volumes=volumes)
    )

    file_system, backing = (await sandboxed_node.output("p")).split()

    assert file_system == "tmpfs"
    assert absent_from_host(backing)


async def test_a_plain_process_is_told_where_its_volumes_are_and_they_follow_changes(plain_node):
    node = plain_node
    script = "cd $POD_VOLUMES/settings; cat a; until [ -e c ]; do sleep 0.05; done; ls"
    mounts = mounting(("settings", "/etc/settings"))
    await node.create(SETTINGS, local_pod("p", script, mounts, volumes=[FROM_SETTINGS]))
    assert await node.lines("p", 1) == ["one"]

    await node.update("ConfigMap", "default/settings", data={"a": "", "c": ""})

    assert (await node.output("p")).split() == ["one", "a", "c"]
    assert "$POD_VOLUMES" in (await node.warnings())["NoSandbox"]


async def test_peers_resolve_each_other_from_the_start_and_when_they_come_later(sandboxed_node):
    node = sandboxed_node

    def member(name, script, **spec):
        return local_pod(name, script, hostname=name, subdomain="job", **spec)

    # Only the hosts file is asked, so that a miss sends no query to a name server.
    look_up = "getent -s files hosts {} | cut -d' ' -f1".format
    bind = "import socket; s = socket.create_server((socket.gethostname(), 0)); print(s)"
    aliases = [{"ip": "127.0.0.9", "hostnames": ["store"]}]
    first = f"{look_up('w-1.job')}; {node.wait_for('joined')}; {look_up('w-2.job w-3.job')}"
    await node.create(
        member("w-0", first),
        member("w-1", look_up("w-0.job.default.svc.cluster.local store"), hostAliases=aliases),
    )
    await node.lines("w-0", 1)
    await node.create(
        member("w-3", "true", namespace="other"), member("w-2", f"{sys.executable} -c '{bind}'")
    )
    await node.ended("w-2")
    node.release("joined")

    addresses = [(await node.ended(f"w-{index}"))["podIP"] for index in range(3)]
    assert (await node.logs("w-0")).split() == addresses[1:]
    assert (await node.logs("w-1")).split() == [addresses[0], "127.0.0.9"]
    assert f"laddr=('{addresses[2]}'" in await node.logs("w-2")
