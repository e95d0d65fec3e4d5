"""The Redis snapshot: versioned objects, their change log, the ledger and leases."""
