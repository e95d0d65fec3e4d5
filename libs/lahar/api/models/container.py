"""A container, as of Kubernetes 1.34."""

from typing import Annotated, Literal, Required

from pydantic import Field
from typing_extensions import TypedDict

from lahar.api.models.environment import VariableImports, Variables
from lahar.api.models.security import ContainerSecurityContext
from lahar.api.models.values import (
    Argument,
    Count,
    DnsLabel,
    Int32,
    IntOrString,
    IpAddress,
    Port,
    Quantities,
)
from lahar.api.models.volumes import VolumeDevice, VolumeMounts

RestartPolicy = Literal["Always", "OnFailure", "Never"]


class ClaimUse(TypedDict, total=False):
    name: Required[str]
    request: str


class Resources(TypedDict, total=False):
    requests: Quantities
    limits: Quantities
    claims: list[ClaimUse]


class ContainerPort(TypedDict, total=False):
    containerPort: Required[Port]
    name: DnsLabel
    protocol: Literal["TCP", "UDP", "SCTP"]
    hostPort: Annotated[int, Field(ge=0, le=65535)]
    hostIP: IpAddress


class ExecAction(TypedDict, total=False):
    command: list[Argument]


class TcpAction(TypedDict, total=False):
    port: Required[IntOrString]
    host: str


class HttpHeader(TypedDict):
    name: str
    value: str


class HttpAction(TcpAction, total=False):
    path: str
    scheme: Literal["HTTP", "HTTPS"]
    httpHeaders: list[HttpHeader]


class GrpcAction(TypedDict, total=False):
    port: Required[Port]
    service: str


class SleepAction(TypedDict):
    seconds: Count


class _Action(TypedDict, total=False):
    exec: ExecAction
    httpGet: HttpAction
    tcpSocket: TcpAction


class Hook(_Action, total=False):
    sleep: SleepAction


class Lifecycle(TypedDict, total=False):
    postStart: Hook
    preStop: Hook
    stopSignal: str


class Probe(_Action, total=False):
    grpc: GrpcAction
    initialDelaySeconds: Count
    periodSeconds: Count
    timeoutSeconds: Count
    successThreshold: Count
    failureThreshold: Count
    terminationGracePeriodSeconds: Count


class ResizePolicy(TypedDict):
    resourceName: str
    restartPolicy: str


class ExitCodes(TypedDict, total=False):
    operator: Required[Literal["In", "NotIn"]]
    values: list[Int32]


class RestartRule(TypedDict, total=False):
    action: Required[str]
    exitCodes: ExitCodes


class Container(TypedDict, total=False):
    name: Required[DnsLabel]
    image: str
    imagePullPolicy: Literal["Always", "IfNotPresent", "Never"]
    command: list[Argument]
    args: list[Argument]
    workingDir: Argument
    env: Variables
    envFrom: VariableImports
    ports: list[ContainerPort]
    resources: Resources
    resizePolicy: list[ResizePolicy]
    restartPolicy: RestartPolicy
    restartPolicyRules: list[RestartRule]
    volumeMounts: VolumeMounts
    volumeDevices: list[VolumeDevice]
    lifecycle: Lifecycle
    livenessProbe: Probe
    readinessProbe: Probe
    startupProbe: Probe
    securityContext: ContainerSecurityContext
    stdin: bool
    stdinOnce: bool
    tty: bool
    terminationMessagePath: str
    terminationMessagePolicy: Literal["File", "FallbackToLogsOnError"]


class EphemeralContainer(Container, total=False):
    targetContainerName: DnsLabel
