from lahar.api.objects import key_of
from lahar.workloads.job_samples import sample_pods
from tests.support.objects import job, manifest, task


def explain(cluster, work, scheduler=None):
    """What `lahar explain` is told of a job, a PodGroup or a lone pod."""
    scheduler = scheduler or cluster.world.scheduler
    state, group, owner = scheduler.state, cluster.group(work), cluster.get("Job", work)
    gang = state.gangs[key_of(group)] if group else state.pods[f"default/{work}"].gang
    return scheduler.explain_in_full(gang, cluster.world.now, sample_pods(owner) if owner else ())


def timed(name, size, run_for, estimate=None, queue="default", **fields):
    """A gang that states an estimate, by default a true one."""
    workers = task(replicas=size, run_for=run_for, **fields)
    return job(name, workers, queue=queue, runningEstimate=estimate or run_for)


def ranked(work, priority, **fields):
    """The job, with a PriorityClass of its own."""
    name = f"of-{work['metadata']['name']}"
    work["spec"]["priorityClassName"] = name
    return manifest("PriorityClass", name, value=priority, **fields), work


def names_in_the_way(why):
    return [(each.name, each.cause) for each in why.in_the_way]
