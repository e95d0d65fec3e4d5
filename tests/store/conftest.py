import pytest

from lahar.store.leases import Lease
from tests.store.site import Site
from tests.support.objects import queue


@pytest.fixture
async def site(store):
    """A store with the queue `default`, and a proposer that holds a lease."""
    site = Site(store, await Lease(store, "proposer", "test").acquire())
    await site.create(queue("default"))
    return site
