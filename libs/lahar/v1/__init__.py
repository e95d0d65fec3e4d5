"""gRPC code generated from proto/lahar/v1 by `make generate`."""
