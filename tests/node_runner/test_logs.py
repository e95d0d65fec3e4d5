import asyncio
import sys
from contextlib import closing

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lahar_node_runner.local.folders import NodeFolder
from lahar_node_runner.local.log_reader import LogReader
from lahar_node_runner.local.shim import KEPT_SEGMENTS, SEGMENT_BYTES, log_segments
from tests.node_runner.harness import NODE_NAME, local_pod
from tests.support import objects


async def test_following_waits_for_a_pod_to_be_placed_and_shows_python_output_at_once(node):
    program = f"import os; print('early'); os.system('{node.wait_for('seen')}'); print('late')"
    await node.create(local_pod("p", "", {"command": [sys.executable, "-c", program]}, nodeName=""))
    shown = []

    async def follow():
        async for data in node.stream("p", follow=True):
            shown.append(data)
            node.release("seen")

    following = asyncio.create_task(follow())
    with pytest.raises(grpc.RpcError, match="has not been placed"):
        await node.logs("p")
    await node.update(
        "Pod", "default/p", spec=(await node.pod("p"))["spec"] | {"nodeName": NODE_NAME}
    )
    await following

    assert b"".join(shown) == b"early\nlate\n"
    assert await node.logs("p", tail_lines=1) == "late\n"


async def test_logs_that_cannot_be_given_say_why(node):
    await node.create(
        objects.node("pretend"),
        local_pod("simulated", "true", nodeName="pretend"),
        local_pod("blocked", "true", {"envFrom": [{"configMapRef": {"name": "absent"}}]}),
        local_pod("refused", "", {"command": []}),
    )
    await node.status("blocked", bool)
    codes = grpc.StatusCode
    refusals = [
        ("nobody", {}, codes.NOT_FOUND, "pod default/nobody does not exist"),
        ("blocked", {"container": "../mian"}, codes.NOT_FOUND, "the nearest valid one is 'main'"),
        ("blocked", {}, codes.FAILED_PRECONDITION, "ConfigMap 'absent' does not exist"),
        ("refused", {"follow": True}, codes.FAILED_PRECONDITION, "has no command"),
        ("simulated", {"follow": True}, codes.FAILED_PRECONDITION, "is simulated"),
        ("blocked", {"tail_lines": -1}, codes.INVALID_ARGUMENT, "must not be negative"),
        ("blocked", {"caller": "user"}, codes.PERMISSION_DENIED, "may not call"),
    ]

    for name, request, code, cause in refusals:
        with pytest.raises(grpc.RpcError) as refusal:
            await node.logs(name, **request)
        assert refusal.value.code() == code
        assert cause in refusal.value.details()


async def test_a_flood_of_output_is_bounded_on_disk_and_its_end_is_kept(node):
    flood = (KEPT_SEGMENTS + 1) * SEGMENT_BYTES
    await node.create(local_pod("p", f"yes | head -c {flood}; echo end"))
    await node.ended("p")

    (folder,) = NodeFolder(node.home).pods()
    assert len(log_segments(folder.container("main"))) == KEPT_SEGMENTS
    assert not (folder.container("main") / "log.000000000000").exists()
    assert await node.logs("p", tail_lines=2) == "y\nend\n"


@given(st.lists(st.text("a\n", max_size=6), max_size=4), st.none() | st.integers(0, 8))
def test_a_tail_is_the_last_lines_however_the_log_is_cut(tmp_path_factory, segments, count):
    folder = tmp_path_factory.mktemp("log")
    for number, text in enumerate(segments):
        (folder / f"log.{number}").write_text(text)
    lines = "".join(segments).splitlines(keepends=True)

    with closing(LogReader(folder, count, follow=False)) as reader:
        shown = b"".join(iter(reader.read, b"")).decode()

    assert shown == "".join(lines if count is None else lines[max(0, len(lines) - count) :])
