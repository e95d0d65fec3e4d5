"""The real scheduler and controllers in virtual time, and the nodes that they run on."""
