"""A pod, as of Kubernetes 1.34."""

from typing import Annotated, Literal, Required

from pydantic import Field
from typing_extensions import TypedDict

from lahar.api.models.container import Container, EphemeralContainer, Resources, RestartPolicy
from lahar.api.models.meta import Object, TemplateMeta
from lahar.api.models.placement import Affinity, SchedulingGate, SpreadConstraints, Tolerations
from lahar.api.models.security import PodSecurityContext
from lahar.api.models.values import (
    Count,
    DnsLabel,
    Int32,
    IpAddress,
    Labels,
    Name,
    Positive,
    Quantities,
)
from lahar.api.models.volumes import Volumes
from lahar.api.objects import Json


class DnsOption(TypedDict, total=False):
    name: str
    value: str


class DnsConfig(TypedDict, total=False):
    nameservers: list[IpAddress]
    searches: list[str]
    options: list[DnsOption]


class HostAlias(TypedDict, total=False):
    ip: Required[IpAddress]
    hostnames: list[Name]


class Named(TypedDict, total=False):
    name: str


class ReadinessGate(TypedDict):
    conditionType: str


class ResourceClaim(TypedDict, total=False):
    name: Required[DnsLabel]
    resourceClaimName: Name
    resourceClaimTemplateName: Name


class PodSpec(TypedDict, total=False):
    containers: Required[Annotated[list[Container], Field(min_length=1)]]
    initContainers: list[Container]
    ephemeralContainers: list[EphemeralContainer]
    volumes: Volumes
    resources: Resources
    overhead: Quantities
    resourceClaims: list[ResourceClaim]

    schedulerName: Name
    priorityClassName: Name
    priority: Int32
    preemptionPolicy: Literal["PreemptLowerPriority", "Never"]
    nodeName: Name
    nodeSelector: Labels
    affinity: Affinity
    tolerations: Tolerations
    topologySpreadConstraints: SpreadConstraints
    schedulingGates: list[SchedulingGate]

    restartPolicy: RestartPolicy
    terminationGracePeriodSeconds: Count
    activeDeadlineSeconds: Positive
    readinessGates: list[ReadinessGate]

    hostname: DnsLabel
    subdomain: DnsLabel
    hostnameOverride: Name
    setHostnameAsFQDN: bool
    hostAliases: list[HostAlias]
    hostNetwork: bool
    dnsPolicy: Literal["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]
    dnsConfig: DnsConfig
    enableServiceLinks: bool

    hostIPC: bool
    hostPID: bool
    hostUsers: bool
    shareProcessNamespace: bool
    securityContext: PodSecurityContext
    serviceAccount: Name
    serviceAccountName: Name
    automountServiceAccountToken: bool
    imagePullSecrets: list[Named]
    runtimeClassName: Name
    os: Named


class PodTemplate(TypedDict, total=False):
    metadata: TemplateMeta
    spec: Required[PodSpec]


class Pod(Object, total=False):
    spec: Required[PodSpec]
    status: Json
