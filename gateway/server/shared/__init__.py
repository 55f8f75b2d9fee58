"""Incoming HTTP, as the client API and the admin API share it."""
