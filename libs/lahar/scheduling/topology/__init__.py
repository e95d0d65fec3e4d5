"""Network topology and sub-groups: keeping a gang, and each part of it, in one domain."""
