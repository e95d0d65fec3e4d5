"""The plain HTTP port of a service: /metrics, and /healthz and /readyz for a kubelet."""

import threading
from collections.abc import Iterable
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from lahar.runtime.ports import family_of, require_free_port


class Probes:
    def __init__(self) -> None:
        self.is_ready = False
        self._metrics = make_wsgi_app()

    def start(self, host: str, port: int) -> None:
        class Server(ThreadingWSGIServer):
            address_family = family_of(host)

        require_free_port(host, port)
        server = make_server(host, port, self._answer, Server, _QuietHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def _answer(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path not in ("/healthz", "/readyz"):
            return self._metrics(request, start)  # type: ignore[no-any-return]
        status = "200 OK" if self.is_ready or path == "/healthz" else "503 Service Unavailable"
        start(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_: object) -> None:
        pass
