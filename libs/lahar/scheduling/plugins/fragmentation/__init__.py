"""fragmentation: a pod goes where it strands the least of the cards, given the pods seen so far."""

from lahar.scheduling.plugins.fragmentation.plugin import Fragmentation

__all__ = ["Fragmentation"]
