"""A CRD that checks nothing for a while, as an old or a foreign one may not."""

from contextlib import contextmanager, suppress

from lahar.api.kinds import KINDS
from lahar.kube.paths import collection_path
from tests.support.waiting import eventually

_ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}


@contextmanager
def lax_crd(plane, odd):
    """For the kind of `odd`, which the usual schema must refuse."""
    kind = KINDS[odd["kind"]]
    name = f"{kind.plural}.{kind.api_version.partition('/')[0]}"
    path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"

    def set_schema(schema):
        edit = [{"op": "replace", "path": "/spec/versions/0/schema", "value": schema}]
        plane.request("PATCH", path, edit, "application/json-patch+json")

    def takes_anything():
        collection = collection_path(kind.name, odd["metadata"].get("namespace", ""))
        trial = odd | {"metadata": odd["metadata"] | {"name": "old-trial"}}
        with suppress(AssertionError):
            return plane.request("POST", f"{collection}?dryRun=All", trial)

    usual = plane.request("GET", path)["spec"]["versions"][0]["schema"]
    set_schema(_ANYTHING)
    try:
        eventually(takes_anything)
        yield
    finally:
        set_schema(usual)
        eventually(lambda: not takes_anything())
