"""Makes and renews the certificates of the other services."""
