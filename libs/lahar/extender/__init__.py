"""The extender plugin, which lets a server of the operator's have a say over HTTP."""
