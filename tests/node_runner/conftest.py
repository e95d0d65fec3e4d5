import subprocess

import pytest

from tests.node_runner.harness import LocalNode


def _bubblewrap_works():
    try:
        trial = ["bwrap", "--dev-bind", "/", "/", "--unshare-uts", "true"]
        return subprocess.run(trial, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


@pytest.fixture
def idle_node(tmp_path, redis_url, key_prefix, cluster, snapshot):
    """A node that the test starts itself. It is sandboxed wherever that is possible."""
    node = LocalNode(tmp_path, redis_url, key_prefix, cluster, snapshot)
    yield node
    node.clean_up()


@pytest.fixture
def node(idle_node):
    return idle_node.start()


@pytest.fixture
def sandboxed_node(idle_node):
    if not _bubblewrap_works():
        pytest.skip("bubblewrap does not work on this machine")
    return idle_node.start()


@pytest.fixture
def plain_node(idle_node):
    idle_node.install("bwrap", "echo 'bwrap: No permissions to create a namespace' >&2; exit 1")
    return idle_node.start()


@pytest.fixture(params=["sandboxed_node", "plain_node"])
def either_node(request, idle_node):
    return request.getfixturevalue(request.param)
