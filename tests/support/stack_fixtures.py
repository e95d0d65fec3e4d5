"""A stack that many tests share, each in a namespace of its own."""

import uuid

import pytest

from lahar.api.names import LOCAL_NODE, SIMULATED_NODE
from tests.support.objects import job, pod, task
from tests.support.stack import Stack

ON_THIS_MACHINE = {LOCAL_NODE: "true"}
ON_A_SIMULATED_NODE = {SIMULATED_NODE: "true"}


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("home"), "--simulated-nodes", 2, "--local-node") as stack:
        yield stack


@pytest.fixture
def client(stack):
    return stack.client


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:8]}"


def simulated_job(name, namespace="default", replicas=1, cpu="10m", grace=0, **options):
    spec = {"nodeSelector": ON_A_SIMULATED_NODE, "terminationGracePeriodSeconds": grace}
    return job(name, task(replicas=replicas, cpu=cpu, **spec, **options), namespace=namespace)


def simulated_pod(name, namespace, grace=0, **options):
    spec = {"nodeSelector": ON_A_SIMULATED_NODE, "terminationGracePeriodSeconds": grace}
    return pod(name, namespace=namespace, cpu="10m", **spec, **options)


def shell_job(name, script, *arguments, namespace="default", replicas=1):
    """A job of real processes. The script has its arguments as $1 and so on."""
    # Kubernetes would read "$$" as an escaped "$".
    command = ["sh", "-c", script.replace("$$", "$$$$"), "sh", *map(str, arguments)]
    workers = task(
        replicas=replicas, cpu="10m", container={"command": command}, nodeSelector=ON_THIS_MACHINE
    )
    return job(name, workers, namespace=namespace, plugins={"env": []})
