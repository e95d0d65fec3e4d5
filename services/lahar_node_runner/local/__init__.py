"""Pods as processes of this machine: files, mounts and signals."""
