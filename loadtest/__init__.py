"""Locust scenarios for the agent scheduler, run by `make loadtest`."""
