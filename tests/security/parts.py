"""Certificates and service processes for these tests."""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

from lahar_certificates.keyring import renew
from tests.support.ports import free_ports
from tests.support.waiting import eventually

NAMES = frozenset({"localhost", "127.0.0.1"})


def new_keyring(names=NAMES):
    return renew(None, frozenset(names), datetime.now(UTC))


def mount(folder, files):
    """Make or update a folder in one step, as a kubelet does a Secret's."""
    folder.mkdir(exist_ok=True)
    version = Path(tempfile.mkdtemp(dir=folder, prefix=".."))
    for name, text in files.items():
        (version / name).write_text(text)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    return folder


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LAHAR_")}
    return inherited | {f"LAHAR_{name.upper()}": str(value) for name, value in settings.items()}


def lahar(*arguments, **settings):
    command = [sys.executable, "-m", "lahar", *arguments]
    return subprocess.run(
        command, env=environment(**settings), capture_output=True, text=True, timeout=60
    )


class Served:
    """`lahar serve NAME`, with these settings as LAHAR_* variables."""

    def __init__(self, name, folder, **settings):
        port, self._metrics_port = free_ports("127.0.0.1", 2)
        self.address = f"127.0.0.1:{port}"
        self.log = folder / f"{name}-{port}.log"
        self._command = [sys.executable, "-m", "lahar", "serve", name]
        own = {"home": folder / "home", "port": port, "metrics_port": self._metrics_port}
        self._env = environment(**own | settings)

    def until_ready(self):
        eventually(lambda: self.page("/readyz"), timeout=60)
        return self

    def page(self, path):
        assert self.process.poll() is None, self.log.read_text()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self._metrics_port}{path}") as page:
                return page.read().decode()
        except OSError:
            return ""

    def logged(self, event):
        """Raises if any whole line of the log is not JSON."""
        entries = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [entry for entry in entries if entry["event"] == event]

    def __enter__(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=self._env, stderr=log)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
