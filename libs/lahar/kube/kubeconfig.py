"""Reading one context of a kubeconfig, as kubectl would where kubernetes-asyncio would not."""

import base64
from pathlib import Path

import orjson
import yaml
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from lahar.api.errors import LaharError, unknown
from lahar.api.objects import Json

# The library would drop these without a word, and Lahar would act as someone else than asked.
_IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


def load_context(data: bytes, folder: Path, name: str) -> tuple[str, KubeConfigLoader]:
    """The context's name, and its loader. With no `name`, it is the current context."""
    config = yaml.safe_load(data)
    if not isinstance(config, dict):
        raise LaharError("it is empty" if config is None else "it is not a kubeconfig")
    if not (name := name or config.get("current-context") or ""):
        raise LaharError("it has no current-context; choose one with `kubectl config use-context`")
    context = _entry(config, "context", name)
    cluster = _entry(config, "cluster", context.get("cluster", ""))
    user = _entry(config, "user", context["user"]) if context.get("user") else {}
    if any(field in user for field in _IMPERSONATION):
        raise LaharError("its user impersonates another (`as`), which Lahar cannot do")
    if plugin := user.get("exec"):
        _complete_plugin(plugin, cluster, folder)
    return name, KubeConfigLoader(config, name, config_base_path=str(folder))


def _entry(config: Json, kind: str, name: str) -> Json:
    entries: dict[str, Json] = {
        each["name"]: each.get(kind) or {} for each in config.get(f"{kind}s") or ()
    }
    if name not in entries:
        raise LaharError(unknown(kind, name, entries))
    return entries[name]


def _complete_plugin(plugin: Json, cluster: Json, folder: Path) -> None:
    if "/" in plugin.get("command", ""):
        plugin["command"] = str(folder / plugin["command"])
    if plugin.get("provideClusterInfo"):
        spec = {"interactive": False, "cluster": _cluster_info(cluster, folder)}
        info = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
        # The library overwrites this variable, so only a wrapper can set it.
        variable = f"KUBERNETES_EXEC_INFO={orjson.dumps(info).decode()}"
        plugin["args"] = [variable, plugin["command"], *(plugin.get("args") or ())]
        plugin["command"] = "env"


def _cluster_info(cluster: Json, folder: Path) -> Json:
    info = dict(cluster)
    if file := info.pop("certificate-authority", None):
        authority = (folder / file).read_bytes()
        info.setdefault("certificate-authority-data", base64.b64encode(authority).decode())
    for extension in info.pop("extensions", None) or ():
        if extension["name"] == _EXEC_EXTENSION:
            info["config"] = extension["extension"]
    return info
