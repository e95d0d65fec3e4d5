"""The plain HTTP port of a service: /metrics, and /healthz and /readyz for a kubelet."""

import asyncio
import threading
import time
from collections.abc import Iterable
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import REGISTRY, CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from lahar.runtime.ports import family_of, require_free_port

# Far longer than any one step of work, such as taking in a large cluster.
LONGEST_STALL = 120.0


class Probes:
    """It answers from threads of its own, so it is alive only while the event loop turns too."""

    def __init__(self, registry: CollectorRegistry = REGISTRY) -> None:
        self.is_ready = False
        self._metrics = make_wsgi_app(registry)
        self._turned_at = time.monotonic()

    def start(self, host: str, port: int) -> None:
        class Server(ThreadingWSGIServer):
            address_family = family_of(host)

        require_free_port(host, port)
        server = make_server(host, port, self._answer, Server, _QuietHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._note_turn()

    def _note_turn(self) -> None:
        self._turned_at = time.monotonic()
        asyncio.get_running_loop().call_later(LONGEST_STALL / 10, self._note_turn)

    def _answer(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path not in ("/healthz", "/readyz"):
            return self._metrics(request, start)  # type: ignore[no-any-return]
        is_alive = time.monotonic() - self._turned_at < LONGEST_STALL
        status = (
            "200 OK"
            if is_alive and (self.is_ready or path == "/healthz")
            else "503 Service Unavailable"
        )
        start(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_: object) -> None:
        pass
