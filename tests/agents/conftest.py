from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from lahar.client import AgentPod, Client
from tests.agents.support import WORKERS, Connection, violations, wait_for_workers
from tests.support.objects import node
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    flags = ("--simulated-nodes", 120, "--local-node", "--agent-workers", WORKERS)
    with Stack(tmp_path_factory.mktemp("agents"), *flags) as stack:
        yield stack
        assert violations(stack.client) == []


@pytest.fixture
def client(stack):
    with Client(stack.address, stack.token, agent_address=stack.agent_address) as client:
        yield client


@pytest.fixture
def connection(stack):
    wait_for_workers(stack)
    with closing(Connection(stack)) as connection:
        yield connection


@pytest.fixture
def connections(stack):
    """One to each worker."""
    wait_for_workers(stack)
    with ExitStack() as cleanup:
        by_worker = {}
        while len(by_worker) < WORKERS:
            connection = cleanup.enter_context(closing(Connection(stack)))
            by_worker[connection.pid] = connection
        yield list(by_worker.values())


@pytest.fixture
def whole_node(client, namespace):
    """A pod that fills the one node that it may use, which is named as the namespace is."""
    client.apply(node(namespace, cpu=1, labels={"only": namespace}))
    return AgentPod(image="sandbox", resources={"cpu": "1"}, node_selector={"only": namespace})


@pytest.fixture
def background():
    with ThreadPoolExecutor() as threads:
        yield threads.submit
