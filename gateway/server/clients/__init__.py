"""What is particular to one client or one kind of client.

Anyone can imitate a client, so nothing here may give a tool, a permission or an identity.
"""
