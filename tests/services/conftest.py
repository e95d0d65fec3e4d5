import pytest

from tests.services.deployment import Deployment, start, until_sharing


@pytest.fixture
async def deployment(tmp_path, redis_url, key_prefix):
    async with Deployment(tmp_path, redis_url, key_prefix) as deployment:
        yield deployment


@pytest.fixture
def binder(processes):
    """A module's `processes` begin with the binder, and end with three batch replicas."""
    return processes[0]


@pytest.fixture
async def replicas(processes):
    replicas = processes[-3:]
    start(*(each for each in replicas if each.process.poll() is not None))
    await until_sharing(*replicas)
    return replicas
