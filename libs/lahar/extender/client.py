"""Calls to the hooks, behind a circuit breaker."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import orjson
import structlog
from prometheus_client import Counter, Histogram

from lahar.api.objects import Json
from lahar.api.times import format_duration
from lahar.extender.answers import A, Failure, read_answer
from lahar.extender.dismissal import dismissal
from lahar.extender.settings import Hook, Settings
from lahar.extender.transport import OutageError, shared_transport

_PAUSE = 10.0
_LOGS_EVERY = 60.0
_REQUESTS = Counter("lahar_extender_requests", "Requests to the extender", ["hook", "outcome"])
_SECONDS = Histogram("lahar_extender_wait_seconds", "The engine's waits for it", ["hook"])

log = structlog.get_logger()


class Client:
    """After an outage it asks nothing for a while, and every call fails at once.

    A bad answer is no outage: it may be about one pod, which must not stop all others.
    """

    def __init__(self, settings: Settings) -> None:
        self.outage: Failure | None = None
        self._settings = settings
        self._paused_until: float | None = None
        self._is_down = False
        self._now = 0.0
        self._logged_at: dict[Hook, float] = {}

    def note_time(self, now: float) -> None:
        """A pause counts from the cycle after the outage, however long that one took."""
        self._now = now
        if self.outage and self._paused_until is None:
            self._paused_until = now + _PAUSE
        elif self._paused_until is not None and now >= self._paused_until:
            self.outage = self._paused_until = None

    def ask(self, hook: Hook, model: type[A], request: Json) -> A | Failure:
        answers = self.ask_each(hook, model, [request])
        return answers if isinstance(answers, Failure) else answers[0]

    def ask_each(
        self, hook: Hook, model: type[A], requests: Iterable[Json]
    ) -> list[A | Failure] | Failure:
        if self.outage:
            return self.outage
        url, timeout = self._settings.urls[hook], self._settings.timeout
        bodies, read = map(orjson.dumps, requests), partial(read_answer, hook, model)
        try:
            with _SECONDS.labels(hook).time():
                answers = shared_transport().post_each(hook, url, timeout, bodies, read)
        except OutageError as error:
            return self._break_circuit(error.failure)
        self._account_for(hook, answers)
        return answers

    def _break_circuit(self, failure: Failure) -> Failure:
        if not dismissal().done():
            _REQUESTS.labels(failure.hook, "unanswered").inc()
            if not self._is_down:
                log.error("the extender is down", cause=str(failure), detail=failure.detail)
        cause = f"{failure.cause}, so the extender is left alone for {format_duration(_PAUSE)}"
        self._is_down, self.outage = True, replace(failure, cause=cause)
        return self.outage

    def _account_for(self, hook: Hook, answers: list[A | Failure]) -> None:
        if self._is_down:
            self._is_down = False
            log.info("the extender is back")
        failures = [each for each in answers if isinstance(each, Failure)]
        _REQUESTS.labels(hook, "answered").inc(len(answers) - len(failures))
        _REQUESTS.labels(hook, "failed").inc(len(failures))
        if failures and self._now >= self._logged_at.get(hook, -math.inf) + _LOGS_EVERY:
            self._logged_at[hook] = self._now
            log.warning("the extender failed", cause=str(failures[0]), detail=failures[0].detail)
