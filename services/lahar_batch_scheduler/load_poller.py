"""Keeps the engine supplied with samples of the nodes' load."""

import asyncio
import time
from collections.abc import Collection
from itertools import islice

import aiohttp
import structlog
from prometheus_client import Gauge

from lahar.scheduling.config import Metrics
from lahar.scheduling.plugins.load import load_sample
from lahar_batch_scheduler import prometheus
from lahar_batch_scheduler.loop import SchedulingLoop

_IS_UP = Gauge("lahar_prometheus_up", "0 while the nodes' load cannot be fetched")
_MEASURED = Gauge("lahar_nodes_measured", "The nodes whose load the last poll brought")

log = structlog.get_logger()


class LoadPoller:
    def __init__(self, metrics: Metrics, loop: SchedulingLoop) -> None:
        self._metrics = metrics
        self._loop = loop
        self._is_down = False
        self._matches_no_node = False

    async def run(self) -> None:
        async with prometheus.open_session(self._metrics) as session:
            while True:
                await self._poll(session)
                await asyncio.sleep(self._metrics.interval)

    async def _poll(self, session: aiohttp.ClientSession) -> None:
        instances: set[str] = set()
        try:
            for period in sorted(self._metrics.periods):
                taken = time.time()
                percents = await prometheus.measure(session, self._metrics.address, period)
                self._loop.offer(load_sample(period, taken, percents))
                instances.update(percents)
        except prometheus.MetricsError as error:
            if not self._is_down:
                log.error("the nodes' load cannot be fetched", cause=f"Prometheus {error}")
            self._is_down = True
        else:
            if self._is_down:
                log.info("the nodes' load is fetched again")
            self._is_down = False
        _IS_UP.set(not self._is_down)
        self._loop.is_briefed.set()
        if not self._is_down and self._loop.is_loaded:
            await self._match(instances)

    async def _match(self, instances: Collection[str]) -> None:
        """Many set-ups put an address in `instance`, and then the plugins would do nothing."""
        count, measured = await self._loop.ask(
            lambda engine: (engine.state.nodes.count, len(engine.state.nodes.rows_of(instances)))
        )
        _MEASURED.set(measured)
        had_none, self._matches_no_node = self._matches_no_node, count > 0 and not measured
        if self._matches_no_node and not had_none:
            log.warning(
                "Prometheus has the load of no node",
                cause="node-exporter's label `instance` must be the node's name",
                instances=list(islice(instances, 3)),
            )
