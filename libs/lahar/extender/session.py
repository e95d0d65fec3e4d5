"""Volcano's sessions. A cycle in which the extender has a say is one."""

from lahar.extender.answers import Answer, Failure
from lahar.extender.client import Client
from lahar.extender.objects import Objects
from lahar.extender.settings import Hook, Settings
from lahar.scheduling.state import ClusterState


class Session:
    """It opens only when needed: cycles follow every change, and it sends the whole cluster."""

    def __init__(self, settings: Settings, client: Client, objects: Objects) -> None:
        self._hooks = settings.urls.keys()
        self._client = client
        self._objects = objects
        self._is_open = False
        self._failure: Failure | None = None

    def open(self, state: ClusterState) -> Failure | None:
        """Why no question can be asked in this cycle, if so."""
        if not self._is_open and not self._client.outage:
            self._is_open = True
            if Hook.SESSION_OPEN in self._hooks:
                answer = self._client.ask(Hook.SESSION_OPEN, Answer, self._objects.session(state))
                self._failure = answer if isinstance(answer, Failure) else None
        return self._client.outage or self._failure

    def close(self) -> None:
        if self._is_open and Hook.SESSION_CLOSE in self._hooks:
            self._client.ask(Hook.SESSION_CLOSE, Answer, {})
        self._is_open, self._failure = False, None
