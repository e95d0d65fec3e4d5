"""The waits that come from a pod's claims alone, and need no look at the nodes."""

from lahar.api.volumes import SELECTED_NODE, Mount, VolumeClaim
from lahar.scheduling.preconditions import stall
from lahar.scheduling.records import NO_ROW, Gang, Pod, Standing
from lahar.scheduling.state import ClusterState
from lahar.scheduling.volumes.uses import Volumes
from lahar.scheduling.waits import Reason, Wait, plural

_OF_CLAIMS = (Reason.VOLUME_NOT_READY, Reason.VOLUME_IN_USE)
_UNPLACED = (Standing.WAITING, Standing.BARRED)
_SEE_EVENTS = "the claim gets its volume; its events say what is in the way"


def review_claims(state: ClusterState) -> None:
    """Act on all that has changed about claims. No trial may run before this."""
    volumes = state.volumes
    state.openings.storage |= volumes.fired
    volumes.fired.clear()
    pods, volumes.unreviewed = volumes.unreviewed, {}
    for pod in pods:
        if pod.bar and pod.bar.reason not in _OF_CLAIMS:
            continue
        volumes.update_awaiting(pod)
        pod.bar = None
        if pod.standing in _UNPLACED:
            pod.bar = next(filter(None, (_bar_of(mount, volumes) for mount in pod.mounts)), None)
            if (standing := Standing.BARRED if pod.bar else Standing.WAITING) is not pod.standing:
                state.move_pod(pod, standing, NO_ROW)
        if pod.standing in _UNPLACED or pod.is_binding:
            state.unsorted_gangs[pod.gang] = None


def wait_for_volumes(gang: Gang, state: ClusterState) -> Wait | None:
    """Whether the binder holds back some of the gang's placed pods until a claim is bound."""
    pods = state.volumes.awaiting.get(gang)
    if not pods or not (pod := next((each for each in pods if each.is_binding), None)):
        return None
    others = f" (as do {plural(len(pods) - 1, 'other pod')})" if len(pods) > 1 else ""
    node = state.nodes.names[pod.row]
    message = f"the pod {pod.key} has room on {node} and waits for a volume{others}"
    return Wait(Reason.BINDING_VOLUMES, f"{message}: {_lack_of(pod, state.volumes)}", _SEE_EVENTS)


def minimum_awaits_volumes(gang: Gang, state: ClusterState) -> Wait | None:
    """Then no more of its pods are placed: they would be bound first, below the minimum."""
    if gang not in state.volumes.awaiting or not (group := gang.group):
        return None
    any_pod_will_do = group.min_member <= 1 and not group.role_minimums
    is_met = any_pod_will_do or gang.members - gang.binding >= group.min_member
    return None if is_met else wait_for_volumes(gang, state)


def _lack_of(pod: Pod, volumes: Volumes) -> str:
    storage = volumes.storage
    mount = next((each for each in pod.mounts if not storage.is_ready(each.claim)), pod.mounts[0])
    return storage.fault_in(mount) or storage.describe_lack(storage.claims[mount.claim])


def _bar_of(mount: Mount, volumes: Volumes) -> Wait | None:
    storage, use = volumes.storage, volumes.uses[mount.claim]
    if fault := storage.fault_in(mount):
        return stall(Reason.VOLUME_NOT_READY, fault, "a sound claim of that name is made")
    claim = storage.claims[mount.claim]
    if claim.is_for_one_pod and use.rows:
        message = f"the volume claim {claim.key} is ReadWriteOncePod, and another pod has it"
        return Wait(Reason.VOLUME_IN_USE, message, "that pod ends")
    if claim.key in volumes.overdue:
        message = f"{storage.describe_lack(claim)}, for the node {claim.selected_node}"
        remedy = f"{_SEE_EVENTS}. To try another node, remove its annotation {SELECTED_NODE}"
        return stall(Reason.VOLUME_NOT_READY, message, remedy)
    if storage.is_ready(claim.key) or storage.class_waiting_for_pod(claim):
        return None
    return _unbound(claim, volumes)


def _unbound(claim: VolumeClaim, volumes: Volumes) -> Wait:
    name, remedy = claim.want.storage_class, _SEE_EVENTS
    if claim.is_bound:
        lack = f"is bound to the volume {claim.volume_name}, which does not exist"
    elif name and name not in volumes.storage.classes and not claim.volume_name:
        lack = f"is not bound, and its StorageClass {name} does not exist"
        remedy = "create the class, or a volume that suits the claim"
    else:
        lack = "is not bound, and must be before its pod is placed"
    return stall(Reason.VOLUME_NOT_READY, f"the volume claim {claim.key} {lack}", remedy)
