"""The decisions of the sharding controller: which scheduler is to have which nodes."""
