"""numa-aware, with its model of the kubelet and its accounts of exclusive CPUs."""
