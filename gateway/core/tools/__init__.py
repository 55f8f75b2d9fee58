"""Tools: which there are, which are offered, and what goes into and comes out of one."""
