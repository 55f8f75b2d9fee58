"""The `code` built-in: scripts run in Monty, a Python interpreter with no way out, in processes of its own."""
