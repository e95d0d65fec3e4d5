"""The admission service, registered with a real API server."""

import base64
import http.client
import json
import ssl
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

from lahar.api.objects import key_of
from lahar.kube.paths import collection_path, object_path
from lahar_certificates.issuing import issue, make_authority
from tests.deploy.variants import values
from tests.support.chart import render
from tests.support.control_plane import ControlPlane
from tests.support.kube_stack import KubeStack, prepare
from tests.support.objects import job, queue
from tests.support.ports import free_ports
from tests.support.waiting import eventually

MERGE = "application/merge-patch+json"
# What is named so stands for an object that was stored before the webhooks came.
UNLESS_OLD = 'request.operation != "CREATE" || !request.?name.orValue("").startsWith("old-")'


class Webhooks:
    """The chart's webhooks, pointed at a port on loopback, and a certificate to serve it with."""

    def __init__(self, plane, folder, config=None):
        self.plane, self.tls_dir = plane, folder
        (self.port,) = free_ports("127.0.0.1", 1)
        now = datetime.now(UTC)
        self._validity = now, now + timedelta(days=1)
        self._authority = make_authority(*self._validity)
        chart = render(*values(custom={"admission_config_override": config}))
        self._rendered = [each for each in chart if "webhooks" in each]
        self.renew_certificate()

    def renew_certificate(self):
        pair = issue(self._authority, ["127.0.0.1"], *self._validity)
        (self.tls_dir / "tls.key").write_text(pair.key)
        (self.tls_dir / "tls.crt").write_text(pair.certificate)
        return ssl.PEM_cert_to_DER_cert(pair.certificate)

    def register(self, as_in_chart=False):
        """By default the hooks, but for pods', get every request, and must tell which matter."""
        bundle = base64.b64encode(self._authority.certificate.encode()).decode()
        for configuration in json.loads(json.dumps(self._rendered)):
            for hook in configuration["webhooks"]:
                url = f"https://127.0.0.1:{self.port}{hook['clientConfig']['service']['path']}"
                hook["clientConfig"] = {"url": url, "caBundle": bundle}
                (rule,) = hook["rules"]
                if not as_in_chart and rule["resources"] != ["pods"]:
                    rule |= {"operations": ["*"], "resources": [f"{rule['resources'][0]}/*"]}
                    hook["matchConditions"] = [{"name": "unless-old", "expression": UNLESS_OLD}]
                    hook["failurePolicy"] = "Fail"
            flags = ("--server-side", "--force-conflicts", "-f", "-")
            self.plane.kubectl("apply", *flags, input=json.dumps(configuration))
        if not as_in_chart:
            old, new = job("old-probe", queue="absent"), job("probe", queue="absent")
            eventually(lambda: self.try_out(old).stdout and self.try_out(new).returncode)
            eventually(
                lambda: "maxRetry" in json.loads(self.try_out(job("j")).stdout)["spec"]["tasks"][0]
            )

    def try_out(self, obj):
        return self.kubectl("create", obj, "--dry-run=server", check=False)

    def kubectl(self, verb, obj, *flags, check=True):
        arguments = (verb, *flags, "-o", "json", "-f", "-")
        return self.plane.kubectl(*arguments, input=json.dumps(obj), check=check)


class Admission(Webhooks):
    """With the service behind them, under the chart's RBAC."""

    def __init__(self, plane, folder, config=None, **settings):
        super().__init__(plane, folder, config)
        self.config_file = folder / "volcano-admission.conf"
        if config:
            self.config_file.write_text(config)
            settings["admission_conf"] = self.config_file
        self.stack = KubeStack(
            plane, folder, "", ["admission"], tls_dir=folder, webhook_port=self.port, **settings
        )

    def write(self, verb, obj):
        return json.loads(self.kubectl(verb, obj).stdout)

    def create(self, obj):
        path = collection_path(obj["kind"], obj["metadata"].get("namespace", ""))
        return self.plane.request("POST", path, obj)

    def patch(self, obj, patch, subresource=""):
        path = object_path(obj["kind"], key_of(obj)) + subresource
        return self.plane.request("PATCH", path, patch, MERGE)

    def connect(self):
        trust = ssl.create_default_context(cadata=self._authority.certificate)
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=trust, timeout=60)
        return closing(connection)

    def post(self, path, body):
        with self.connect() as connection:
            return post(connection, path, body)


def post(connection, path, body):
    connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body))
    response = connection.getresponse()
    return response.status, json.load(response)


@contextmanager
def registered(tmp_path_factory, config, **settings):
    """On a control plane of its own, which has the default queue."""
    with ControlPlane(tmp_path_factory.mktemp("plane"), controller_manager=False) as plane:
        prepare(plane)
        admission = Admission(plane, tmp_path_factory.mktemp("admission"), config, **settings)
        with admission.stack:
            admission.register()
            admission.create(queue("default"))
            yield admission
            assert "Traceback" not in admission.stack.log("admission")
