"""The binder: the one service that commits plans."""
