"""The batch scheduler: drives the engine, and sends its plans to the binder."""
