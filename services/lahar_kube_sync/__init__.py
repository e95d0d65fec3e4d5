"""Mirrors a Kubernetes cluster into the store."""
