"""The `code` built-in: scripts run in other processes, in Monty, a Python interpreter with no way out."""
