"""Standalone nodes: this machine, whose pods are real processes, and simulated ones."""
