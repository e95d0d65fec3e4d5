"""The metrics of each route. Those of deleted routes go when a new one has its first request."""

from contextlib import suppress

from prometheus_client import Counter, Histogram

from lahar.serving.routing.table import Table

_REQUESTS = Counter("lahar_serving_requests", "Requests that have ended", ["route", "code"])
_FIRST_BYTE = Histogram("lahar_serving_first_byte_seconds", "Until an answer begins", ["route"])


class RouteMeters:
    def __init__(self) -> None:
        self._codes: dict[str, set[int]] = {}

    def note_first_byte(self, route: str, seconds: float) -> None:
        _FIRST_BYTE.labels(route).observe(seconds)

    def note_end(self, route: str, code: int, table: Table) -> None:
        """The route is empty for a request that was refused before it had one."""
        if route not in self._codes:
            self._keep_only(
                {"", *(each.key for routes in table.models.values() for each in routes)}
            )
        self._codes.setdefault(route, set()).add(code)
        _REQUESTS.labels(route, code).inc()

    def _keep_only(self, routes: set[str]) -> None:
        for route in self._codes.keys() - routes:
            for code in self._codes.pop(route):
                _REQUESTS.remove(route, code)
            with suppress(KeyError):  # No answer ever began.
                _FIRST_BYTE.remove(route)
