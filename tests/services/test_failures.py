"""Processes that are away or killed."""

from lahar.api.pods import is_terminating, phase_of
from lahar.runtime.settings import CONTROLLERS, NODE_RUNNER
from lahar.store.errors import until_available
from lahar.store.leases import Lease
from tests.services.deployment import Deployment, is_running, logged, start, until_logged
from tests.store.interruptions import die_before
from tests.support.objects import pod
from tests.support.redis_process import RedisProcess
from tests.support.waiting import eventually_async


async def test_a_binder_that_is_away_only_delays_jobs(deployment):
    scheduler = deployment.scheduler()
    scheduler.start()
    for outage, name in enumerate(["before-it-started", "after-it-died"], start=1):
        await deployment.submit(name)
        await until_logged(scheduler, "waiting", times=outage)
        assert not await deployment.is_bound(name)
        deployment.binder.start()
        await deployment.until_bound(name)
        await eventually_async(lambda n=name: is_running(deployment.site, n))
        deployment.binder.kill()

    assert len(logged(scheduler, "scheduling")) == 1
    await deployment.site.assert_balanced()


async def test_a_binder_finishes_what_a_dead_one_committed(deployment):
    site, where = deployment.site, {f"p{index}": "a" for index in range(5)}
    site.fence = await Lease(site.store, "proposer", "test").acquire()
    await site.create(pod("victim", nodeName="a"), *map(pod, where))
    await site.place(evict=["victim"])
    await die_before(site, await site.plan(**where), step=6)  # One chunk is bound.
    assert len(await site.bound()) == 3

    async def is_evicted():
        return is_terminating(await site.get("Pod", "victim"))

    deployment.binder.start()
    await eventually_async(is_evicted)
    assert await site.bound() == where | {"victim": "a"}
    await site.assert_balanced()


async def test_a_scheduler_that_the_binder_does_not_know_stops_with_one_line(deployment):
    deployment.binder.start()
    deployment.binder.home.token_file("batch-scheduler").unlink()
    scheduler = deployment.scheduler()
    scheduler.start()
    await deployment.submit("job")

    assert scheduler.process.wait(30) == 1
    assert "Traceback" not in scheduler.log.read_text()
    assert "the binder refused this scheduler: no valid token" in scheduler.log.read_text()


async def test_services_ride_out_a_restart_of_redis(tmp_path):
    with RedisProcess(tmp_path) as redis:
        async with Deployment(tmp_path, redis.url, "lahar") as deployment:
            site = deployment.site
            services = [
                deployment.binder,
                deployment.scheduler(),
                deployment.service(CONTROLLERS),
                deployment.service(NODE_RUNNER, "--simulated-nodes", 1),
            ]
            start(*services)
            await deployment.submit("before")
            await deployment.until_bound("before")
            await eventually_async(lambda: site.get("Queue", "root"))

            redis.kill()
            for service in services[1:]:
                await until_logged(service, "waiting")
            redis.start()
            await until_available(site.view)
            await deployment.submit("after")
            await site.delete("Queue", "root")

            async def all_run():
                return [phase_of(each) for each in await site.all("Pod")] == ["Running"] * 4

            await eventually_async(all_run)
            await eventually_async(lambda: site.get("Queue", "root"))
            await site.assert_balanced()
            assert [service.stop() for service in services] == [0] * len(services)
