"""Shared accelerators: what pods ask of them, and what their device plugins read and write."""
