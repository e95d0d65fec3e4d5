"""What a pod's spec means on this machine. Pure: no I/O and no clock."""
