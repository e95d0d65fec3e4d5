"""What every service shares: settings, auth, health, metrics, logs and its main loop."""
