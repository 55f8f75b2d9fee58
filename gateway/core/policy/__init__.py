"""Who may call what. Everything here is pure."""
