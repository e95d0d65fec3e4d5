import pytest

from tests.services.deployment import Deployment


@pytest.fixture
async def deployment(tmp_path, redis_url, key_prefix):
    async with Deployment(tmp_path, redis_url, key_prefix) as deployment:
        yield deployment
