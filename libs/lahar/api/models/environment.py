"""A container's variables, and the references that fill them."""

import re
from typing import Annotated, Required

from typing_extensions import TypedDict

from lahar.api.errors import unknown
from lahar.api.models.values import (
    Argument,
    DataKey,
    DnsLabel,
    FilePath,
    Name,
    Quantity,
    VariableName,
    checked,
)
from lahar.api.objects import Json

_POD_FIELDS = (
    *("metadata.name", "metadata.namespace", "metadata.uid"),
    *("metadata.labels", "metadata.annotations"),
    *("spec.nodeName", "spec.serviceAccountName"),
    *("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"),
)
_POD_MAP_ENTRY = re.compile(r"metadata\.(labels|annotations)\['[\w./-]+'\]", re.ASCII)
_RESOURCE_FIELDS = tuple(
    f"{side}.{resource}"
    for side in ("limits", "requests")
    for resource in ("cpu", "memory", "ephemeral-storage")
)


def _check_pod_field(path: str) -> None:
    if path not in _POD_FIELDS and not _POD_MAP_ENTRY.fullmatch(path):
        raise ValueError(unknown("pod field", path, _POD_FIELDS))


def _check_resource_field(path: str) -> None:
    is_huge_pages = path.startswith(("limits.hugepages-", "requests.hugepages-"))
    if path not in _RESOURCE_FIELDS and not is_huge_pages:
        raise ValueError(unknown("resource", path, _RESOURCE_FIELDS))


class FieldReference(TypedDict, total=False):
    fieldPath: Required[Annotated[str, checked(_check_pod_field)]]
    apiVersion: str


class ResourceReference(TypedDict, total=False):
    resource: Required[Annotated[str, checked(_check_resource_field)]]
    containerName: DnsLabel
    divisor: Quantity  # Kubernetes writes "0" for the default, which is 1.


class ObjectReference(TypedDict, total=False):
    name: Required[Name]
    optional: bool


class KeyReference(ObjectReference):
    key: DataKey


class FileKeyReference(TypedDict, total=False):
    volumeName: Required[DnsLabel]
    path: Required[FilePath]
    key: Required[VariableName]
    optional: bool


class VariableSource(TypedDict, total=False):
    configMapKeyRef: KeyReference
    secretKeyRef: KeyReference
    fieldRef: FieldReference
    resourceFieldRef: ResourceReference
    fileKeyRef: FileKeyReference


def require_one(mapping: Json, *fields: str) -> None:
    if sum(field in mapping for field in fields) != 1:
        raise ValueError(f"needs exactly one of {', '.join(fields)}")


def _check_variable_source(source: Json) -> None:
    require_one(source, *VariableSource.__annotations__)


class Variable(TypedDict, total=False):
    name: Required[VariableName]
    value: Argument
    valueFrom: Annotated[VariableSource, checked(_check_variable_source)]


def _check_variable(variable: Json) -> None:
    if variable.get("value") and "valueFrom" in variable:
        raise ValueError("takes value or valueFrom, not both")


class VariableImport(TypedDict, total=False):
    prefix: VariableName
    configMapRef: ObjectReference
    secretRef: ObjectReference


def _check_import(source: Json) -> None:
    require_one(source, "configMapRef", "secretRef")


Variables = list[Annotated[Variable, checked(_check_variable)]]
VariableImports = list[Annotated[VariableImport, checked(_check_import)]]
