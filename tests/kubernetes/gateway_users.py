"""Callers of the gateway, and the rights that they are given."""

import uuid

from lahar.client import Client
from tests.support.stack import run_lahar
from tests.support.waiting import eventually

RBAC = "/apis/rbac.authorization.k8s.io/v1"
READ, WRITE = ["get", "list", "watch"], ["create", "patch", "delete"]


class User:
    """Someone with a token, who works in the site's namespace."""

    def __init__(self, gateway, site, token):
        self.address, self.token = gateway.address("gateway"), token
        self.client = Client(self.address, token)
        self._home, self._namespace = gateway.folder, site.namespace

    def __getattr__(self, method):
        call = getattr(self.client, method)
        return lambda *words, **options: call(*words, **{"namespace": self._namespace} | options)

    def apply(self, *objects, **options):
        for obj in objects:
            if obj["metadata"].get("namespace") == "default":
                del obj["metadata"]["namespace"]
        return self.client.apply(*objects, namespace=self._namespace, **options)

    def actions(self, *objects, **options):
        return [each.action for each in self.apply(*objects, **options)]

    def run(self, *words, **options):
        return self.run_outside(*words, "-n", self._namespace, **options)

    def run_outside(self, *words, **options):
        env = {"LAHAR_ADDRESS": self.address, "LAHAR_TOKEN": self.token}
        return run_lahar(self._home, *words, env=env, **options)


def grant(site, verbs, *resources):
    name, folder = uuid.uuid4().hex, f"{RBAC}/namespaces/{site.namespace}"
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": verbs}
    site.plane.request("POST", f"{folder}/roles", {"metadata": {"name": name}, "rules": [rule]})
    binding = {
        "metadata": {"name": name},
        "roleRef": {"kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant"}],
    }
    site.plane.request("POST", f"{folder}/rolebindings", binding)
    resource, _, subresource = resources[0].partition("/")
    asked = {"verb": verbs[0], "resource": resource, "subresource": subresource}
    review = {
        "user": f"system:serviceaccount:{site.namespace}:tenant",
        "resourceAttributes": asked | {"namespace": site.namespace},
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: site.plane.request("POST", path, {"spec": review})["status"]["allowed"])


def names(objects):
    return [each["metadata"]["name"] for each in objects]
