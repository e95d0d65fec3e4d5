"""Rules for what jobs and pod groups ask of the network. Their models have the narrower ones."""

from lahar.api.admission.report import Report
from lahar.api.objects import Json

_TOPOLOGY = "networkTopology"


def check_topology(holder: Json, path: str, report: Report) -> None:
    """`holder` is whatever may have a networkTopology."""
    topology = holder.get(_TOPOLOGY, {})
    has_limit = "highestTierAllowed" in topology or topology.get("highestTierName")
    if topology.get("mode") == "hard" and not has_limit:
        message = "is hard, but limits nothing; set highestTierAllowed or highestTierName"
        report.warn(f"{path}.{_TOPOLOGY}", message)


def prepare_partitions(task: Json, path: str, report: Report) -> None:
    policy = task["partitionPolicy"]
    total = policy["totalPartitions"] * policy["partitionSize"]
    if task["replicas"] != total:
        report.refuse(f"{path}.replicas", f"must be totalPartitions x partitionSize, {total}")
    least = policy["minPartitions"] * policy["partitionSize"]
    if least > total:
        message = f"is more than totalPartitions, {policy['totalPartitions']}"
        report.refuse(f"{path}.partitionPolicy.minPartitions", message)
    elif least and task.setdefault("minAvailable", least) != least:
        report.refuse(f"{path}.minAvailable", f"must be minPartitions x partitionSize, {least}")
    check_topology(policy, f"{path}.partitionPolicy", report)
    if _TOPOLOGY in task and policy.get(_TOPOLOGY, task[_TOPOLOGY]) != task[_TOPOLOGY]:
        cause = f"is for each partition, and differs from partitionPolicy.{_TOPOLOGY}"
        report.refuse(f"{path}.{_TOPOLOGY}", f"{cause}; a limit for all goes in spec.{_TOPOLOGY}")


def prepare_pod_group(group: Json, report: Report) -> None:
    check_topology(group["spec"], "spec", report)
    for index, policy in enumerate(group["spec"].get("subGroupPolicy", ())):
        path = f"spec.subGroupPolicy[{index}]"
        check_topology(policy, path, report)
        if policy.get("matchLabelKeys"):
            continue
        if "labelSelector" not in policy:
            report.warn(path, "matches no pod; give it a labelSelector or matchLabelKeys")
        elif policy["minSubGroups"] > 1:
            message = "cannot be met: with no matchLabelKeys, its pods are all one sub-group"
            report.warn(f"{path}.minSubGroups", message)
