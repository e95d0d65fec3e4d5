"""A plain gRPC client with default options, as a user of any language would have."""

import json
from contextlib import contextmanager

import grpc
import pytest

from lahar.v1 import gateway_pb2 as pb
from lahar.v1.gateway_pb2_grpc import GatewayStub


class Caller:
    def __init__(self, gateway, namespace="default"):
        self.namespace = namespace
        self.credentials = gateway.credentials()
        self.channel = grpc.aio.insecure_channel(gateway.address, [("grpc.enable_http_proxy", 0)])
        self._stub = GatewayStub(self.channel)

    def call(self, method, **fields):
        request = getattr(pb, f"{method}Request")(**{"namespace": self.namespace} | fields)
        return getattr(self._stub, method)(request, metadata=self.credentials, timeout=60)

    async def apply(self, *objects, **fields):
        texts = (each if isinstance(each, str) else self._as_json(each) for each in objects)
        manifests = [pb.Manifest(json=text) for text in texts]
        return (await self.call("Apply", manifests=manifests, **fields)).results

    async def get(self, kind, name):
        return json.loads((await self.call("Get", kind=kind, name=name)).json)

    async def pages(self, kind, **fields):
        pages = [await self.call("List", kind=kind, **fields)]
        while token := pages[-1].next_page_token:
            pages.append(await self.call("List", kind=kind, page_token=token, **fields))
        return pages

    async def names(self, kind, **fields):
        pages = await self.pages(kind, **fields)
        return [json.loads(item)["metadata"]["name"] for page in pages for item in page.items]

    def _as_json(self, obj):
        if obj["metadata"].get("namespace") == "default":
            obj = obj | {"metadata": obj["metadata"] | {"namespace": self.namespace}}
        return json.dumps(obj)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.channel.close()


@contextmanager
def fails(code, text=""):
    with pytest.raises(grpc.aio.AioRpcError) as failure:
        yield
    assert failure.value.code().name == code, failure.value.details()
    assert text in failure.value.details()
