"""The security contexts of pods and containers."""

from typing import Required

from typing_extensions import TypedDict

from lahar.api.models.values import Count


class Profile(TypedDict, total=False):
    type: Required[str]
    localhostProfile: str


class SeLinuxOptions(TypedDict, total=False):
    level: str
    role: str
    type: str
    user: str


class WindowsOptions(TypedDict, total=False):
    gmsaCredentialSpec: str
    gmsaCredentialSpecName: str
    hostProcess: bool
    runAsUserName: str


class _SecurityContext(TypedDict, total=False):
    runAsUser: Count
    runAsGroup: Count
    runAsNonRoot: bool
    appArmorProfile: Profile
    seccompProfile: Profile
    seLinuxOptions: SeLinuxOptions
    windowsOptions: WindowsOptions


class Capabilities(TypedDict, total=False):
    add: list[str]
    drop: list[str]


class ContainerSecurityContext(_SecurityContext, total=False):
    allowPrivilegeEscalation: bool
    capabilities: Capabilities
    privileged: bool
    procMount: str
    readOnlyRootFilesystem: bool


class Sysctl(TypedDict):
    name: str
    value: str


class PodSecurityContext(_SecurityContext, total=False):
    fsGroup: Count
    fsGroupChangePolicy: str
    seLinuxChangePolicy: str
    supplementalGroups: list[Count]
    supplementalGroupsPolicy: str
    sysctls: list[Sysctl]
