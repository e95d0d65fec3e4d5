"""The agent scheduler: places lone pods within milliseconds, from manifests or over gRPC."""
