"""A stand-in for a kubelet's /containerLogs, which the real API server fetches from."""

import ssl
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class LogSource:
    """It has one log. Every answer ends with what there is so far, as if the stream were cut."""

    def __init__(self, plane):
        self.lines = []  # Each with its timestamp.
        self.requests = []
        source = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(source._answer(dict(parse_qsl(urlsplit(self.path).query))))

            def log_message(self, *_):
                pass

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(plane.ca_file, plane.ca_file.with_suffix(".key"))
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def node(self, name):
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
        }
        return {"metadata": {"name": name}, "status": status}

    def _answer(self, query):
        self.requests.append(query)
        since = datetime.fromisoformat(query.get("sinceTime", "2000-01-01T00:00:00Z"))
        lines = [line for line in self.lines if datetime.fromisoformat(line[0]) >= since]
        lines = lines[max(0, len(lines) - int(query.get("tailLines", len(lines)))) :]
        has_stamps = query.get("timestamps") == "true"
        return "".join(f"{stamp} " * has_stamps + text for stamp, text in lines).encode()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
