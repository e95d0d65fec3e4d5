"""deviceshare: shares of GPUs and NPUs, dealt card by card."""

from lahar.scheduling.plugins.deviceshare.plugin import DeviceShare

__all__ = ["DeviceShare"]
