"""Outgoing HTTP, as upstreams and tool servers share it."""
