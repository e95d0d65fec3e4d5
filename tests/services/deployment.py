"""Service processes with no supervisor, so that one that ends stays ended."""

import itertools
import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from lahar.api.pods import phase_of
from lahar.api.replicas import Replicas
from lahar.promises import KINDS_IN_HISTORY, PromiseChecker
from lahar.runtime.channels import CHANNEL_OPTIONS
from lahar.runtime.settings import BATCH_SCHEDULER, BINDER
from lahar.store.connection import Store
from tests.store.site import Site
from tests.support.objects import node, pod, pod_group, queue
from tests.support.services import ServiceProcess
from tests.support.waiting import eventually_async


class Deployment:
    """Its store has the queue `default` and one large node."""

    def __init__(self, home, redis_url, key_prefix):
        self._place = (home, redis_url, key_prefix)
        self._services = []
        self.binder = self.service(BINDER)

    def service(self, name, *flags, **options):
        """Not yet started."""
        self._services.append(ServiceProcess(name, *self._place, *flags, **options))
        return self._services[-1]

    def scheduler(self, *flags):
        return self.service(BATCH_SCHEDULER, "--binder-address", self.binder.address, *flags)

    async def submit(self, name):
        await self.site.create(*gang(name))

    async def is_bound(self, name):
        return {f"{name}-0", f"{name}-1"} <= set(await self.site.bound())

    async def until_bound(self, name):
        await eventually_async(lambda: self.is_bound(name))

    async def __aenter__(self):
        self.site = Site(await Store.open(*self._place[1:]), fence=None)
        await self.site.create(queue("default"), node("a", cpu=100))
        return self

    async def __aexit__(self, *_):
        kill(*self._services)
        await self.site.store.close()


def gang(name, size=2, queue="default", **spec):
    return [pod_group(name, size, queue), *(pod(f"{name}-{n}", name, **spec) for n in range(size))]


async def until_bound(site, *names):
    """Returns the nodes of those pods."""

    async def nodes():
        bound = await site.bound()
        return bound.keys() >= set(names) and [bound[name] for name in names]

    return await eventually_async(nodes)


async def is_running(site, name):
    """Whether the scheduler has heard the binder's answer, and reported it."""
    return phase_of(await site.get("PodGroup", name)) == "Running"


async def history(site, kinds):
    """The changes of each entry of the log."""
    revision = 0
    while entries := await site.snapshot.read_log(revision, kinds, wait=0):
        for entry in entries:
            revision = entry.revision
            yield [record.as_change() for record in entry.records]


async def assert_promises_kept(site):
    checker = PromiseChecker(live=True)
    async for step in history(site, KINDS_IN_HISTORY):
        checker.observe(step)
    assert checker.bindings and checker.violations == []
    await site.assert_balanced()


def start(*services):
    with ThreadPoolExecutor() as threads:
        list(threads.map(ServiceProcess.start, services))


def kill(*services):
    for service in services:
        if hasattr(service, "process"):
            service.kill()


def call(service, method, metadata, **options):
    with grpc.insecure_channel(service.address, CHANNEL_OPTIONS) as channel:
        return method(channel, metadata=metadata, timeout=30, **options)


def health(channel, **options):
    return health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), **options)


def logged(service, event=None):
    """Raises if any whole line of the log is not JSON."""
    entries = map(json.loads, service.log.read_text().split("\n")[:-1])
    return [entry for entry in entries if event in (None, entry["event"])]


async def until_logged(service, event, times=1):
    await eventually_async(lambda: len(logged(service, event)) >= times)


async def until_sharing(*schedulers):
    """Until each takes these for the batch scheduler's replicas."""
    count = len(schedulers)
    await eventually_async(lambda: {metric(s, "lahar_replicas") for s in schedulers} == {count})


def queue_owned_by(owner, schedulers, stem):
    names = (f"{stem}-{number}" for number in itertools.count())
    return next(name for name in names if replicas_of(*schedulers).owner_of(name) == owner.member)


def replicas_of(*schedulers):
    return Replicas(members=tuple(each.member for each in schedulers))


def metric(service, name, **labels):
    """The sum of the samples that have these labels."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{service.metrics_port}/metrics") as page:
        families = list(text_string_to_metric_families(page.read().decode()))
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
