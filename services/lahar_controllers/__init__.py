"""The controllers: jobs, queues, garbage and HyperNodes."""
