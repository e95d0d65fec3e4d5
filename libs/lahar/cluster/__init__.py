"""The write port, and the back end that stands behind it."""
