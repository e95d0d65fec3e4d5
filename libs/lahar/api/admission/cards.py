"""Rules for pods, and pod templates, that ask for shares of cards."""

from lahar.api.admission.report import Report
from lahar.api.devices.cards import BadAskError
from lahar.api.devices.families import ask_of, is_of_grant, shares_of, wants_cards
from lahar.api.devices.sums import (
    VGPU_MEMORY,
    VGPU_NUMBER,
    VGPU_PERCENTAGE,
    ascend_resources,
    ascend_word_in,
)
from lahar.api.objects import Json, annotations_of
from lahar.api.resources import amount_of


def check_cards(pod: Json, root: str, report: Report) -> None:
    """`root` is the path of a template, with its dot. Limits must have been filled in."""
    if not _asks_for_cards(pod["spec"]):
        return
    try:
        ask_of(pod)
    except BadAskError as error:
        report.refuse(f"{root}spec", str(error))
        return
    for index, container in enumerate(pod["spec"]["containers"]):
        path = f"{root}spec.containers[{index}].resources.limits"
        _warn_of_surprises(container.get("resources", {}).get("limits", {}), path, report)


def guard_grant(pod: Json, current: Json | None, root: str, report: Report) -> Json:
    """Only a scheduler gives cards. A pod that names its own node also names its own cards."""
    if not _asks_for_cards(pod["spec"]):
        return pod
    stated = annotations_of(pod)
    annotations = {key: value for key, value in stated.items() if not is_of_grant(key)}
    if current and "nodeName" in current["spec"]:
        annotations |= {k: v for k, v in annotations_of(current).items() if is_of_grant(k)}
        restated = current | {"metadata": pod["metadata"] | {"annotations": annotations | stated}}
        if shares_of(restated) != shares_of(current):
            report.refuse("metadata", "the cards of a placed pod cannot change")
    elif "nodeName" in pod["spec"]:
        return pod
    else:
        for key in filter(is_of_grant, stated):
            message = "is left out: the scheduler writes it when it gives the pod its cards"
            report.warn(f"{root}metadata.annotations[{key}]", message)
    if annotations == stated:
        return pod
    return pod | {"metadata": pod["metadata"] | {"annotations": annotations}}


def _asks_for_cards(spec: Json) -> bool:
    containers = (*spec["containers"], *spec.get("initContainers", ()))
    return any(wants_cards(each.get("resources", {}).get("limits", ())) for each in containers)


def _warn_of_surprises(limits: Json, path: str, report: Report) -> None:
    stated = {name: size for name, text in limits.items() if (size := amount_of(name, text))}
    if VGPU_MEMORY in stated and VGPU_PERCENTAGE in stated:
        report.warn(f"{path}[{VGPU_PERCENTAGE}]", f"has no effect beside {VGPU_MEMORY}")
    words = sorted(set(filter(None, map(ascend_word_in, stated))))
    for number, memory in ((VGPU_NUMBER, VGPU_MEMORY), *map(ascend_resources, words)):
        if memory in stated and number not in stated:
            message = f"counts as one card, but a device plugin hands it over only with {number}"
            report.warn(f"{path}[{memory}]", message)
        elif memory in stated and number != VGPU_NUMBER and stated[number] > 1:
            report.warn(f"{path}[{memory}]", "is rounded up: several Ascend cards are given whole")
