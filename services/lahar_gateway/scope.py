"""Which objects a request is about. Nothing from a request becomes a key before it passes here."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Protocol, Self

import grpc

from lahar.api.admission import is_name, is_namespace, not_a_name
from lahar.api.errors import LaharError, shorten
from lahar.api.kinds import Kind, find_kind
from lahar.api.objects import Json, labels_of, split_key
from lahar.api.selectors import Selector, parse_selector
from lahar.runtime.guard import RpcError
from lahar.store.records import Record
from lahar.v1 import gateway_pb2 as pb

# A selector is tried on every object that a list or a watch passes.
_LONGEST_SELECTOR = 2**14


class Reader(Protocol):
    """The store's snapshot or, on Kubernetes, as much of the cluster as the caller may read."""

    async def get(self, kind: str, key: str) -> Json | None: ...

    def scan(self, kind: str, prefix: str) -> AsyncIterator[list[Record]]: ...


def check_namespace(namespace: str) -> None:
    if namespace and not is_namespace(namespace):
        rule = "at most 63 lower-case letters, digits and '-'"
        raise LaharError(f"{shorten(namespace)!r} is not a namespace, which has {rule}")


def key_in(kind: Kind, namespace: str, name: str) -> str:
    check_namespace(namespace)
    if not name:
        raise LaharError(f"the name of a {kind.name} is required")
    if not is_name(name):
        raise LaharError(not_a_name(name))
    return kind.key(namespace, name)


async def require(reader: Reader, kind: str, key: str) -> Json:
    if obj := await reader.get(kind, key):
        return obj
    raise not_found(kind, key)


def not_found(kind: str, key: str) -> RpcError:
    namespace, name = split_key(key)
    where = f" in namespace {namespace!r}" if namespace else ""
    return RpcError(grpc.StatusCode.NOT_FOUND, f"{kind} {name!r} not found{where}")


@dataclass(frozen=True, slots=True)
class Scope:
    """The objects of a list or a watch."""

    kind: str
    prefix: str
    name: str
    selector: Selector

    @classmethod
    def of(cls, request: pb.ListRequest | pb.WatchRequest, name: str = "") -> Self:
        kind = find_kind(request.kind)
        check_namespace(request.namespace)
        prefix = key_in(kind, request.namespace, name) if name else kind.key(request.namespace, "")
        if request.all_namespaces and kind.namespaced:
            prefix = ""
        if len(request.label_selector) > _LONGEST_SELECTOR:
            raise LaharError(f"label_selector is over the limit of {_LONGEST_SELECTOR} characters")
        return cls(kind.name, prefix, name, parse_selector(request.label_selector))

    @property
    def namespace(self) -> str:
        """Empty for the whole cluster."""
        return split_key(self.prefix)[0]

    def covers(self, key: str) -> bool:
        return key.startswith(self.prefix) and (not self.name or split_key(key)[1] == self.name)

    def selects(self, obj: Json) -> bool:
        return self.selector.matches(labels_of(obj))
