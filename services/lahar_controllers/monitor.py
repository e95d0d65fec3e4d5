"""The state of discovery, in the log and in metrics."""

import structlog
from prometheus_client import Gauge

from lahar.discovery.controller import Summary

_HYPERNODES = Gauge("lahar_discovery_hypernodes", "HyperNodes of an enabled source", ["source"])
_WARNINGS = Gauge("lahar_discovery_warnings", "1 while a warning stands", ["source", "reason"])

log = structlog.get_logger()


class Monitor:
    """On leaving it, the metrics are cleared: only the leader has any to show."""

    def __init__(self) -> None:
        self._last = Summary({}, {})

    def show(self, summary: Summary) -> None:
        last, self._last = self._last, summary
        for source, count in summary.hypernodes.items():
            _HYPERNODES.labels(source).set(count)
        for source in last.hypernodes.keys() - summary.hypernodes.keys():
            _HYPERNODES.remove(source)
        for topic, message in summary.warnings.items():
            if message != last.warnings.get(topic):
                _WARNINGS.labels(*topic).set(1)
                log.warning(message, **topic._asdict())
        for topic in last.warnings.keys() - summary.warnings.keys():
            _WARNINGS.remove(*topic)
            log.info("a warning has ended", **topic._asdict())

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        _HYPERNODES.clear()
        _WARNINGS.clear()
