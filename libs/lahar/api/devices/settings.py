"""The ConfigMap that HAMi's device plugins share with the scheduler: how cards may be cut."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from lahar.api.devices.registers import ASCEND_WORD
from lahar.api.devices.sums import (
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_NUMBER,
    VGPU_PERCENTAGE,
    ascend_resources,
)
from lahar.api.errors import InvalidError, Problem, shorten
from lahar.api.manifests import read_documents
from lahar.api.objects import Json

_KEY = "device-config.yaml"


class Cut(NamedTuple):
    """A MIG instance, named by its position in its geometry; or an Ascend template."""

    memory: int
    name: str


Geometries = Mapping[str, tuple[Cut, ...]]  # By group. Cuts are listed smallest first.


class AscendModel(NamedTuple):
    capacity: int = 0  # The most memory that a pod may ask of a card, which may have less.
    templates: tuple[Cut, ...] = ()


def _model(capacity: int, **templates: int) -> AscendModel:
    return AscendModel(capacity, tuple(sorted(Cut(size, n) for n, size in templates.items())))


_USUAL_MODELS = {
    "Ascend310P": _model(24576, vir01=3072, vir02=6144, vir04=12288),
    "Ascend910A": _model(32768, vir02=2184, vir04=4369, vir08=8738, vir16=17476),
    "Ascend910B2": _model(65536, vir03_1c_8g=8192, vir06_1c_16g=16384, vir12_3c_32g=32768),
    "Ascend910B3": _model(65536, vir05_1c_16g=16384, vir10_3c_32g=32768),
}


class DeviceSettings(NamedTuple):
    mig: tuple[tuple[str, Geometries], ...] = ()  # Each with a part of a model's name.
    ascend: Mapping[str, AscendModel] = _USUAL_MODELS
    unheeded: tuple[str, ...] = ()  # What it says that Lahar cannot follow.

    def geometries_of(self, model: str) -> Geometries:
        return next((geometries for part, geometries in self.mig if part in model), {})


class _Section(BaseModel, alias_generator=to_camel):
    """The other fields are the device plugins' own."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("must be a mapping")
        return {key: value for key, value in given.items() if value is not None}


class _Instances(_Section):
    memory: int = Field(ge=1)
    count: int = Field(ge=1, le=64)


class _Geometry(_Section):
    group: str = Field(pattern=r"^[\w.]+$")  # The device plugin splits an id at "-".
    geometries: list[_Instances]


class _MigModels(_Section):
    models: list[str]
    allowed_geometries: list[_Geometry]


class _Nvidia(_Section):
    resource_count_name: str = VGPU_NUMBER
    resource_memory_name: str = VGPU_MEMORY
    resource_memory_percentage_name: str = VGPU_PERCENTAGE
    resource_core_name: str = VGPU_CORES
    gpu_memory_factor: int = Field(default=1, ge=0)
    known_mig_geometries: list[_MigModels] = []


class _Template(_Section):
    name: str = Field(min_length=1)
    memory: int = Field(ge=1)


class _Vnpu(_Section):
    common_word: str
    resource_name: str = ""
    resource_memory_name: str = ""
    memory_capacity: int = Field(default=0, ge=0)
    templates: list[_Template] = []


def _listed(vnpus: Any) -> Any:
    return vnpus.get("configs") or [] if isinstance(vnpus, dict) else vnpus


class _File(_Section):
    nvidia: _Nvidia = _Nvidia()
    vnpus: Annotated[list[_Vnpu], BeforeValidator(_listed)] = []


def read_settings(config_map: Json) -> DeviceSettings:
    """Raises InvalidError."""
    documents = read_documents((config_map.get("data") or {}).get(_KEY, "").encode(), _KEY)
    if len(documents) != 1:
        raise InvalidError([Problem("", f"must be one document, not {len(documents)}", _KEY)])
    try:
        file = _File.model_validate(documents[0])
    except ValidationError as error:
        problems = (Problem(".".join(map(str, e["loc"])), e["msg"], _KEY) for e in error.errors())
        raise InvalidError(problems) from None
    unit = file.nvidia.gpu_memory_factor or 1  # Of nodes and pods, in MiB. Geometries are in MiB.
    mig = [
        (model, {each.group: _instances(each, unit) for each in known.allowed_geometries})
        for known in file.nvidia.known_mig_geometries
        for model in known.models
    ]
    ascend = {
        vnpu.common_word: AscendModel(
            vnpu.memory_capacity, tuple(sorted(Cut(t.memory, t.name) for t in vnpu.templates))
        )
        for vnpu in file.vnpus
    }
    return DeviceSettings(tuple(mig), _USUAL_MODELS | ascend, tuple(_unheeded(file)))


def _instances(geometry: _Geometry, unit: int) -> tuple[Cut, ...]:
    sizes = [each.memory // unit for each in geometry.geometries for _ in range(each.count)]
    cuts = [Cut(size, str(position)) for position, size in enumerate(sizes)]
    return tuple(sorted(cuts, key=lambda cut: cut.memory))


def _unheeded(file: _File) -> Iterator[str]:
    """The ledger and admission add up a pod's cards too, and they read no ConfigMap."""
    nvidia = file.nvidia
    names = [
        (nvidia.resource_count_name, VGPU_NUMBER),
        (nvidia.resource_memory_name, VGPU_MEMORY),
        (nvidia.resource_memory_percentage_name, VGPU_PERCENTAGE),
        (nvidia.resource_core_name, VGPU_CORES),
    ]
    for vnpu in file.vnpus:
        if ASCEND_WORD.fullmatch(word := vnpu.common_word):
            given = vnpu.resource_name, vnpu.resource_memory_name
            names += zip(given, ascend_resources(word), strict=True)
        else:
            yield f"the commonWord {shorten(word)} is not of the form Ascend910B3"
    for name, usual in names:
        if name not in ("", usual):
            yield f"{shorten(name)} stays a plain resource, as only {usual} is dealt by card"
