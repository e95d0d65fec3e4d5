"""The gateway: the public gRPC API."""
