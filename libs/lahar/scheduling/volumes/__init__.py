"""On Kubernetes: where a pod's volume claims let it go."""
