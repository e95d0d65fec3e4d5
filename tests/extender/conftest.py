import pytest

from tests.support.loopback_server import LoopbackServer


@pytest.fixture
def server():
    with LoopbackServer() as server:
        yield server
