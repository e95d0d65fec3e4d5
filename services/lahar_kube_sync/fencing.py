"""Making sure that no Binding of an earlier epoch can land."""

from lahar.api.kinds import POD
from lahar.api.names import ALL_SCHEDULER_NAMES
from lahar.api.objects import Json, key_of, version_of
from lahar.api.pods import fence_condition
from lahar.kube.api import METADATA_LIST, STRATEGIC_PATCH, KubeApi
from lahar.kube.concurrency import for_each
from lahar.kube.paths import collection_path, object_path
from lahar.store.errors import UnavailableError, until_available


async def fence_waiting_pods(kube: KubeApi, epoch: str) -> int:
    """Move the version of every pod that a lost ledger may have held room for. Returns how many.

    A Binding names the version that its binder saw, so the server then refuses it. One that lands
    before its pod is reached here is in the listing that builds the new mirror.
    """

    async def move(pod: Json) -> None:
        status = {"conditions": [fence_condition(epoch)]}
        patch = {"metadata": {"resourceVersion": version_of(pod)}, "status": status}
        path = f"{object_path(POD, key_of(pod))}/status"
        reply = await kube.send("PATCH", path, patch, STRATEGIC_PATCH)
        if not reply.ok and not reply.is_overtaken:
            raise UnavailableError(f"cannot fence the pod {key_of(pod)}: {reply.message}")

    async def waiting_for(scheduler: str) -> list[Json]:
        selector = {"fieldSelector": f"spec.nodeName=,spec.schedulerName={scheduler}"}
        pages = kube.pages(collection_path(POD), selector, METADATA_LIST)
        return [pod async for page in pages for pod in page["items"] or ()]

    async def list_all() -> list[Json]:
        return [pod for name in ALL_SCHEDULER_NAMES for pod in await waiting_for(name)]

    pods = await until_available(list_all)
    await for_each(pods, lambda pod: until_available(lambda: move(pod)))
    return len(pods)
