"""The controllers: jobs, queues and garbage."""
