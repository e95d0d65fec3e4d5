"""The sharding controller: divides the nodes among the schedulers."""
