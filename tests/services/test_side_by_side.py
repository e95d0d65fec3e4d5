"""Two binders and two gateways, each pair behind one address."""

import asyncio

from lahar.client import AsyncClient
from lahar.runtime.settings import AGENT_SCHEDULER, BATCH_SCHEDULER, BINDER, GATEWAY, NODE_RUNNER
from tests.services.balancer import balanced
from tests.services.deployment import assert_promises_kept, gang, metric, start, until_bound
from tests.support.objects import agent_pod
from tests.support.ports import free_ports
from tests.support.waiting import eventually_async


async def test_both_of_each_serve_and_either_does_alone(deployment):
    site, nobody = deployment.site, f"127.0.0.1:{free_ports('127.0.0.1', 1)[0]}"
    binders = [deployment.binder, deployment.service(BINDER)]
    peers = [
        f"--{name}-address={nobody}" for name in (BATCH_SCHEDULER, AGENT_SCHEDULER, NODE_RUNNER)
    ]
    gateways = [deployment.service(GATEWAY, *peers) for _ in range(2)]
    token = deployment.binder.home.token("user")

    async def run_work(client, name):
        await client.apply(*gang(name), agent_pod(f"{name}-agent"))
        await until_bound(site, f"{name}-0", f"{name}-1", f"{name}-agent")

    async with balanced(*binders) as binder_address, balanced(*gateways) as address:
        schedulers = (
            deployment.service(name, "--binder-address", binder_address)
            for name in (BATCH_SCHEDULER, AGENT_SCHEDULER)
        )
        await asyncio.to_thread(start, *binders, *gateways, *schedulers)
        async with AsyncClient(address, token) as one, AsyncClient(address, token) as other:
            await run_work(one, "first")
            await run_work(other, "second")
            assert len(await one.list("pods")) == len(await other.list("pods")) == 6
            for gateway in gateways:
                assert metric(gateway, "lahar_rpc_total", method="Apply") == 1
            await eventually_async(lambda: sorted(map(pods_bound, binders)) == [2, 4])

            binders[0].kill()
            gateways[0].kill()
            await run_work(one, "third")
            await run_work(other, "fourth")
    await assert_promises_kept(site)


def pods_bound(binder):
    return metric(binder, "lahar_pods_bound_total")
