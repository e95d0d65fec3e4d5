"""A pod's volumes. Sources that only a storage driver reads are passed on unread."""

# Ruff does not see that a class is a TypedDict when its base is in another file.
# ruff: noqa: N815

from typing import Annotated, Literal, Required

from pydantic import AfterValidator
from typing_extensions import TypedDict

from lahar.api.models.environment import (
    FieldReference,
    ObjectReference,
    ResourceReference,
    require_one,
)
from lahar.api.models.values import (
    DataKey,
    DnsLabel,
    FileMode,
    FilePath,
    InnerPath,
    Name,
    Path,
    Quantity,
    checked,
)
from lahar.api.objects import Json


class KeyToPath(TypedDict, total=False):
    key: Required[DataKey]
    path: Required[FilePath]
    mode: FileMode


class KeyProjection(ObjectReference, total=False):
    items: list[KeyToPath]


class ConfigMapVolume(KeyProjection, total=False):
    defaultMode: FileMode


class SecretVolume(TypedDict, total=False):
    secretName: Required[Name]
    optional: bool
    items: list[KeyToPath]
    defaultMode: FileMode


class DownwardFile(TypedDict, total=False):
    path: Required[FilePath]
    fieldRef: FieldReference
    resourceFieldRef: ResourceReference
    mode: FileMode


def _check_downward_file(file: Json) -> None:
    require_one(file, "fieldRef", "resourceFieldRef")


class DownwardProjection(TypedDict, total=False):
    items: list[Annotated[DownwardFile, checked(_check_downward_file)]]


class DownwardVolume(DownwardProjection, total=False):
    defaultMode: FileMode


class TokenProjection(TypedDict, total=False):
    path: Required[FilePath]
    audience: str
    expirationSeconds: int


class Projection(TypedDict, total=False):
    configMap: KeyProjection
    secret: KeyProjection
    downwardAPI: DownwardProjection
    serviceAccountToken: TokenProjection
    clusterTrustBundle: Json
    podCertificate: Json


class ProjectedVolume(TypedDict, total=False):
    sources: list[Projection]
    defaultMode: FileMode


class EmptyDirVolume(TypedDict, total=False):
    medium: str
    sizeLimit: Quantity


class HostPathVolume(TypedDict, total=False):
    path: Required[Path]
    type: Literal[
        "DirectoryOrCreate",
        "Directory",
        "FileOrCreate",
        "File",
        "Socket",
        "CharDevice",
        "BlockDevice",
    ]


class ClaimVolume(TypedDict, total=False):
    claimName: Required[Name]
    readOnly: bool


class Volume(TypedDict, total=False):
    name: Required[DnsLabel]
    configMap: ConfigMapVolume
    secret: SecretVolume
    downwardAPI: DownwardVolume
    projected: ProjectedVolume
    emptyDir: EmptyDirVolume
    hostPath: HostPathVolume
    persistentVolumeClaim: ClaimVolume
    awsElasticBlockStore: Json
    azureDisk: Json
    azureFile: Json
    cephfs: Json
    cinder: Json
    csi: Json
    ephemeral: Json
    fc: Json
    flexVolume: Json
    flocker: Json
    gcePersistentDisk: Json
    gitRepo: Json
    glusterfs: Json
    image: Json
    iscsi: Json
    nfs: Json
    photonPersistentDisk: Json
    portworxVolume: Json
    quobyte: Json
    rbd: Json
    scaleIO: Json
    storageos: Json
    vsphereVolume: Json


def _with_one_source(volume: Json) -> Json:
    sources = [field for field in volume if field != "name" and field in Volume.__annotations__]
    if len(sources) > 1:
        raise ValueError(f"takes one source, not {' and '.join(sources)}")
    return volume | {"emptyDir": {}} if len(volume) == 1 else volume


class VolumeMount(TypedDict, total=False):
    name: Required[DnsLabel]
    mountPath: Required[Path]
    subPath: InnerPath
    subPathExpr: InnerPath
    readOnly: bool
    recursiveReadOnly: Literal["Disabled", "IfPossible", "Enabled"]
    mountPropagation: Literal["None", "HostToContainer", "Bidirectional"]


def _check_mount(mount: Json) -> None:
    if "subPath" in mount and "subPathExpr" in mount:
        raise ValueError("takes subPath or subPathExpr, not both")


class VolumeDevice(TypedDict):
    name: DnsLabel
    devicePath: Path


Volumes = list[Annotated[Volume, AfterValidator(_with_one_source)]]
VolumeMounts = list[Annotated[VolumeMount, checked(_check_mount)]]
