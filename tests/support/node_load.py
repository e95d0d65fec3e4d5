"""Nodes' load in a Scenario, brought as the batch scheduler's service brings it."""

from lahar.scheduling.plugins.load import load_sample


def measure(cluster, period=600, **percents):
    """A node's figure is its (cpu, memory), or its cpu alone."""
    pairs = {name: x if isinstance(x, tuple) else (x, 0) for name, x in percents.items()}
    cluster.world.scheduler.observe(load_sample(period, cluster.world.now, pairs))
    cluster.world._schedule()  # The service runs a cycle after each.
    cluster.write()
