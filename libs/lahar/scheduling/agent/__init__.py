"""The agent scheduler: lone pods, one by one, on the batch scheduler's state and plugins."""
