from lahar_node_runner.local.folders import NodeFolder
from tests.node_runner.harness import FOREVER, is_gone, local_pod
from tests.support.objects import manifest
from tests.support.waiting import eventually_async


async def test_deletion_asks_first_then_kills_and_leaves_no_descendant(either_node):
    node = either_node
    farewell = node.files / "farewell"
    daemon = "(setsid env -i sleep 600 & echo $!)"
    await node.create(
        local_pod("polite", f"trap 'echo bye > {farewell}; exit' TERM; {daemon}; {FOREVER}"),
        local_pod("deaf", f"trap '' TERM; echo $$$$; {daemon}; {FOREVER}"),
    )
    processes = [*await node.processes("polite"), *await node.processes("deaf", 2)]

    await node.delete("polite", grace_seconds=600)
    await node.delete("deaf", grace_seconds=600)
    await node.removed("polite")
    assert farewell.read_text() == "bye\n"
    assert [is_gone(each) for each in processes] == [True, False, False]

    await node.delete("deaf", grace_seconds=0)
    await node.removed("deaf")
    assert all(map(is_gone, processes))


async def test_a_pod_that_vanishes_is_killed_and_its_files_are_removed(node):
    mounts = {"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]}
    volumes = [{"name": "keys", "secret": {"secretName": "keys"}}]
    await node.create(
        manifest("Secret", "keys", data={"api": "aGk="}),
        local_pod("p", f"echo $$$$; {FOREVER}", mounts, volumes=volumes),
    )
    (process,) = await node.processes("p")
    (folder,) = NodeFolder(node.home).pods()
    assert (folder.volumes / "keys" / "api").read_text() == "hi"
    assert folder.path.stat().st_mode & 0o077 == 0

    await node.delete("p", force=True)

    await eventually_async(lambda: not folder.path.exists())
    assert is_gone(process)
