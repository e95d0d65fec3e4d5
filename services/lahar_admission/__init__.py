"""Admission webhooks for the API server."""
