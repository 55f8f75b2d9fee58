"""A run from request to answer: the loop, the ways in which it ends, and the agents that shape it."""
