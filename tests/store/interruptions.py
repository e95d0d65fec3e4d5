"""Stepping in between the scripts of a plan that is committed in stages."""

import pytest

from lahar.store.ledger import Ledger

CHUNK = 2


class DeathError(Exception):
    pass


class Interrupted:
    """The store, but something happens just before one of the scripts."""

    def __init__(self, store, before, action):
        self.steps = []
        self._store, self._before, self._action = store, before, action

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def run_script(self, name, request):
        if len(self.steps) == self._before:
            await self._action()
        self.steps.append(request["step"])
        return await self._store.run_script(name, request)


async def commit_around(site, plan, step, action):
    ledger = Ledger(Interrupted(site.store, step, action), CHUNK)
    (verdict,), _ = await ledger.commit(site.fence, await site.view(), [plan])
    return verdict


async def die_before(site, plan, step):
    async def die():
        raise DeathError

    with pytest.raises(DeathError):
        await commit_around(site, plan, step, die)
