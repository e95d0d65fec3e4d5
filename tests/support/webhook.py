"""A webhook on one site's pods, with which a test delays or refuses a real API server's writes."""

import base64
import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import eventually

PROBE = "gate-probe"


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class Webhook:
    """`holds` and `refuses` are predicates on a pod's name. `held` names those that wait here.

    A subclass names what it hooks, and has a `_probe` that causes a call.
    """

    sort = "validating"
    operation: str
    resource = "pods"

    def __init__(self, site):
        self.holds = self.refuses = lambda name: False
        self.held, self.seen = set(), set()
        self.refusal_code = 403
        self._opened = threading.Event()
        self._site = site
        self._pods = f"/api/v1/namespaces/{site.namespace}/pods"
        self._hooks = f"/apis/admissionregistration.k8s.io/v1/{self.sort}webhookconfigurations"

    def stop_holding(self):
        """Those that are held already stay so."""
        self.holds = lambda name: False

    def release(self):
        self.stop_holding()
        self._opened.set()

    def __enter__(self):
        self._serve()
        plane, namespace = self._site.plane, self._site.namespace
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": [self.resource]}
        hook = {
            "name": "gate.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "rules": [rule | {"operations": [self.operation]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}",
                "caBundle": base64.b64encode(plane.ca_file.read_bytes()).decode(),
            },
        }
        plane.request("POST", self._hooks, {"metadata": {"name": namespace}, "webhooks": [hook]})
        eventually(self._is_in_force)
        return self

    def __exit__(self, *_):
        self.release()
        self._site.plane.request("DELETE", f"{self._hooks}/{self._site.namespace}")
        self._server.shutdown()
        self._server.server_close()

    def _is_in_force(self):
        self._probe()
        return PROBE in self.seen

    def _review(self, request):
        self.seen.add(name := request["name"])
        if self.holds(name):
            self.held.add(name)
            self._opened.wait()
        refusal = {"status": {"code": self.refusal_code, "message": "policy forbids it"}}
        return {"uid": request["uid"], "allowed": not self.refuses(name)} | refusal

    def _serve(self):
        review = self._review

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = json.dumps(asked | {"response": review(asked.pop("request"))}).encode()
                with suppress(OSError):
                    self.send_response(200)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        # The API server's own certificate is good for any port on loopback.
        certificate, tls = self._site.plane.ca_file, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self._server = _Server(("127.0.0.1", 0), Handler)
        self._server.socket = tls.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self._server.handle_error = lambda *_: None  # The API server may hang up at any time.
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
