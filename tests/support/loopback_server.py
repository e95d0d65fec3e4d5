"""An HTTP server on loopback, whose answers a test gives."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support.running import Running


class Raw(NamedTuple):
    """An answer that is sent as it is."""

    body: bytes
    status: int = 200
    headers: tuple = ()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class LoopbackServer(Running):
    """`answers` has, by path, a value to send as JSON, a Raw, or a function of the request's JSON.

    A function that returns None hangs up.
    """

    def __init__(self, tls=None, **answers):
        self.answers = answers
        self.requests = []
        self._stopping = threading.Event()
        self._tls = tls
        self._port = 0

    def asked(self, path):
        return [body for each, body in self.requests if each == path]

    def hang(self, request):
        """An answer that never comes."""
        self._stopping.wait()

    def start(self):
        """After a stop, on the same port."""
        self._stopping.clear()
        self._server = _Server(("127.0.0.1", self._port), self._handler())
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self._port = self._server.server_port
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._stopping.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path, body):
        request = json.loads(body) if body else None
        self.requests.append((path, request))
        answer = self.answers.get(path, Raw(b"no such page", 404))
        answer = answer(request) if callable(answer) else answer
        is_ready = answer is None or isinstance(answer, Raw)
        return answer if is_ready else Raw(json.dumps(answer).encode())

    def _handler(self):
        answer_for = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if answer := answer_for(urlsplit(self.path).path[1:], body):
                    with suppress(ConnectionError):
                        self.send_response(answer.status)
                        for header in (("Content-Length", len(answer.body)), *answer.headers):
                            self.send_header(*header)
                        self.end_headers()
                        self.wfile.write(answer.body)

            def do_GET(self):
                self.do_POST()

            def log_message(self, *_):
                pass

        return Handler
