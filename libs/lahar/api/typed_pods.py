"""The parts of a pod that gRPC callers give as typed fields, for jobs and for agent pods alike."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Protocol

import orjson

from lahar.api.objects import Json


class Labelled(Protocol):
    @property
    def labels(self) -> Mapping[str, str]: ...
    @property
    def annotations(self) -> Mapping[str, str]: ...


class TypedPod(Labelled, Protocol):
    @property
    def image(self) -> str: ...
    @property
    def command(self) -> Sequence[str]: ...
    @property
    def env(self) -> Mapping[str, str]: ...
    @property
    def working_dir(self) -> str: ...
    @property
    def resources(self) -> Mapping[str, str]: ...
    @property
    def node_selector(self) -> Mapping[str, str]: ...


def metadata_of(part: Labelled) -> Json:
    return those_set(labels=dict(part.labels), annotations=dict(part.annotations))


def spec_of(pod: TypedPod) -> Json:
    container = those_set(
        name="main",
        image=pod.image,
        command=list(pod.command),
        workingDir=pod.working_dir,
        env=[{"name": name, "value": value} for name, value in sorted(pod.env.items())],
        resources=those_set(requests=dict(pod.resources)),
    )
    return those_set(
        restartPolicy="Never", containers=[container], nodeSelector=dict(pod.node_selector)
    )


def those_set(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


def digest_of(value: object) -> str:
    return sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]
