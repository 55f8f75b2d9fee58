"""Asking the user for approval within a chat, and reading their reply."""
