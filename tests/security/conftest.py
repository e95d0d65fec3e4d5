import pytest

from lahar.kube.api import KubeApi
from tests.support.control_plane import ControlPlane


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), controller_manager=False) as plane:
        yield plane


@pytest.fixture
async def kube(plane):
    kube = KubeApi(plane.kubeconfig, "test")
    yield kube
    await kube.close()
