"""The two pages of a sign-in that a browser visits. The link and a cookie stand in for a key."""
