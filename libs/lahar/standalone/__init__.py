"""`lahar up`: Redis and the services as supervised processes on one machine."""
