"""The links by which a user opens a file that a tool gave or a script saved."""
